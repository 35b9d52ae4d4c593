//! A request's bytes, held in parts that the history shares, so that no second copy of a conversation is made.

use std::collections::VecDeque;
use std::convert::Infallible;

use futures_util::stream;
use reqwest::header::CONTENT_LENGTH;
use reqwest::{Body, Request};
use tokio_util::bytes::Bytes;

/// Parts are gathered into pieces of this size, since each piece is a write to the socket.
const PIECE_BYTES: usize = 96 << 10;

/// JSON, as its parts in order.
#[derive(Default)]
pub struct Payload {
    parts: VecDeque<Bytes>,
    size: usize,
}

impl From<String> for Payload {
    fn from(json: String) -> Self {
        Self { size: json.len(), parts: [json.into()].into() }
    }
}

impl Payload {
    pub fn push(&mut self, part: impl Into<Bytes>) {
        let part = part.into();
        self.size += part.len();
        self.parts.push_back(part);
    }

    /// Adds a JSON array, in which `add` writes each of `items`.
    pub fn push_array<T>(&mut self, items: impl IntoIterator<Item = T>, add: impl Fn(&mut Self, T)) {
        self.push("[");
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                self.push(",");
            }
            add(self, item);
        }
        self.push("]");
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        self.parts.iter().map(|part| &part[..])
    }

    /// Makes this the body of `request`.
    pub fn attach_to(mut self, request: &mut Request) {
        request.headers_mut().insert(CONTENT_LENGTH, self.size.into());
        *request.body_mut() = Some(match self.size <= PIECE_BYTES {
            true => self.take_piece().into(),
            false => Body::wrap_stream(stream::unfold(self, |mut rest| async {
                // Without a pause, the connection would queue many pieces before it wrote the first.
                tokio::task::yield_now().await;
                (rest.size > 0).then(|| (Ok::<_, Infallible>(rest.take_piece()), rest))
            })),
        });
    }

    fn take_piece(&mut self) -> Vec<u8> {
        let size = self.size.min(PIECE_BYTES);
        let mut piece = Vec::with_capacity(size);
        while piece.len() < size
            && let Some(mut part) = self.parts.pop_front()
        {
            let room = size - piece.len();
            if part.len() > room {
                self.parts.push_front(part.split_off(room));
            }
            piece.extend_from_slice(&part);
        }
        self.size -= size;
        piece
    }
}
