//! A request's JSON. The history is written out a piece at a time, so that no second copy of it is held.

use std::convert::Infallible;

use futures_util::stream;
use reqwest::header::CONTENT_LENGTH;
use reqwest::{Body, Request};

use super::Message;

/// Each piece costs a write to the socket. One is larger than this only if a single part is.
const PIECE_BYTES: usize = 128 << 10;

pub struct Payload {
    parts: std::vec::IntoIter<Part>,
    size: usize,
}

enum Part {
    Encoded(Vec<u8>),
    /// A message, and what goes before it.
    Message(&'static [u8], Message),
}

impl Part {
    fn write(&self, mut out: impl FnMut(&[u8])) {
        match self {
            Self::Encoded(bytes) => out(bytes),
            Self::Message(separator, message) => {
                out(separator);
                message.write(out);
            }
        }
    }

    fn size(&self) -> usize {
        let mut size = 0;
        self.write(|bytes| size += bytes.len());
        size
    }

    fn into_bytes(self) -> Vec<u8> {
        if let Self::Encoded(bytes) = self {
            return bytes;
        }
        let mut copy = Vec::with_capacity(self.size());
        self.write(|bytes| copy.extend_from_slice(bytes));
        copy
    }
}

impl Payload {
    pub fn whole(json: String) -> Self {
        Self::of(vec![Part::Encoded(json.into())])
    }

    /// `fields`, a JSON object that is not empty, with `messages` as its last field.
    pub fn with_messages(mut fields: Vec<u8>, messages: Vec<Message>) -> Self {
        fields.pop();
        fields.extend(br#","messages":["#);
        let separators = std::iter::once(&b""[..]).chain(std::iter::repeat(&b","[..]));
        let messages = separators.zip(messages).map(|(separator, message)| Part::Message(separator, message));
        Self::of([Part::Encoded(fields)].into_iter().chain(messages).chain([Part::Encoded(b"]}".into())]).collect())
    }

    fn of(parts: Vec<Part>) -> Self {
        Self { size: parts.iter().map(Part::size).sum(), parts: parts.into_iter() }
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Hands all of its bytes to `out`, in order.
    pub fn write(&self, mut out: impl FnMut(&[u8])) {
        self.parts.as_slice().iter().for_each(|part| part.write(&mut out));
    }

    /// Makes this the body of `request`.
    pub fn attach_to(mut self, request: &mut Request) {
        request.headers_mut().insert(CONTENT_LENGTH, self.size.into());
        *request.body_mut() = Some(match self.size <= PIECE_BYTES {
            true => self.take_piece().unwrap_or_default().into(),
            false => Body::wrap_stream(stream::unfold(self, |mut rest| async {
                // Without a pause, the connection would queue several pieces before it wrote the first.
                tokio::task::yield_now().await;
                rest.take_piece().map(|piece| (Ok::<_, Infallible>(piece), rest))
            })),
        });
    }

    /// The next part, and as many after it as fit.
    fn take_piece(&mut self) -> Option<Vec<u8>> {
        let mut piece = self.parts.next()?.into_bytes();
        piece.reserve(self.size.min(PIECE_BYTES).saturating_sub(piece.len()));
        while let Some(part) = self.parts.as_slice().first()
            && piece.len() + part.size() <= PIECE_BYTES
        {
            part.write(|bytes| piece.extend_from_slice(bytes));
            self.parts.next();
        }
        self.size -= piece.len();
        Some(piece)
    }
}
