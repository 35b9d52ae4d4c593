//! Images and PDFs, known by their bytes and checked first: one that the API refuses would fail every later request.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use imagesize::ImageType;
use serde_json::{Value, json};

/// The API takes 10 MB once encoded.
const MAX_IMAGE_BYTES: usize = 7_500_000;
const MAX_IMAGE_SIDE: usize = 8000;
const EXTENSIONS: &[&str] = &["png", "jpg", "jpeg", "gif", "webp", "pdf"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Media {
    Image { media_type: &'static str },
    Pdf { pages: usize },
}

#[derive(Debug, thiserror::Error)]
pub enum MediaError {
    #[error("its name says .{0}, but its bytes are something else")]
    Misnamed(String),
    #[error("the image is damaged or cut short")]
    DamagedImage,
    #[error("the image is {0} bytes; the limit is {MAX_IMAGE_BYTES}")]
    Heavy(usize),
    #[error("the image is {0} by {1} pixels; the limit is {MAX_IMAGE_SIDE} a side")]
    Wide(usize, usize),
    #[error("the PDF is damaged or cut short")]
    DamagedPdf,
    #[error("the PDF is encrypted")]
    Encrypted,
}

impl Media {
    /// What the file called `name` holds. `None` if it neither is nor claims to be an image or a PDF.
    pub fn identify(name: &str, bytes: &[u8]) -> Result<Option<Self>, MediaError> {
        let (media_type, is_whole) = match imagesize::image_type(bytes) {
            _ if bytes.starts_with(b"%PDF-") => {
                return Ok(Some(Self::Pdf { pages: open_pdf(bytes)?.get_pages().len() }));
            }
            Ok(ImageType::Png) => ("image/png", png_is_whole(bytes).is_some()),
            Ok(ImageType::Jpeg) => ("image/jpeg", jpeg_is_whole(bytes)),
            Ok(ImageType::Gif) if matches!(&bytes[..6], b"GIF87a" | b"GIF89a") => {
                ("image/gif", bytes.ends_with(b"\0;"))
            }
            Ok(ImageType::Webp) => ("image/webp", webp_is_whole(bytes)),
            _ => {
                let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase());
                let claimed = extension.filter(|extension| EXTENSIONS.contains(&extension.as_str()));
                return claimed.map_or(Ok(None), |extension| Err(MediaError::Misnamed(extension)));
            }
        };
        let size = imagesize::blob_size(bytes).ok().filter(|size| is_whole && size.width > 0 && size.height > 0);
        match size.ok_or(MediaError::DamagedImage)? {
            size if size.width.max(size.height) > MAX_IMAGE_SIDE => Err(MediaError::Wide(size.width, size.height)),
            _ if bytes.len() > MAX_IMAGE_BYTES => Err(MediaError::Heavy(bytes.len())),
            _ => Ok(Some(Self::Image { media_type })),
        }
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Image { media_type } => media_type,
            Self::Pdf { .. } => "application/pdf",
        }
    }

    /// The content block that carries `bytes` inline.
    pub fn block(self, bytes: &[u8]) -> Value {
        let kind = if matches!(self, Self::Pdf { .. }) { "document" } else { "image" };
        let source = json!({"type": "base64", "media_type": self.media_type(), "data": BASE64_STANDARD.encode(bytes)});
        json!({"type": kind, "source": source})
    }
}

/// A PDF of only the `wanted` pages, which count from 1.
pub fn pdf_pages(bytes: &[u8], wanted: std::ops::RangeInclusive<usize>) -> Result<Vec<u8>, MediaError> {
    let mut document = open_pdf(bytes)?;
    let others = document.get_pages().into_keys().filter(|page| !wanted.contains(&(*page as usize)));
    document.delete_pages(&others.collect::<Vec<_>>());
    document.prune_objects();
    let mut part = Vec::new();
    document.save_to(&mut part).map_err(|_| MediaError::DamagedPdf)?;
    Ok(part)
}

fn open_pdf(bytes: &[u8]) -> Result<lopdf::Document, MediaError> {
    let document = lopdf::Document::load_mem(bytes).map_err(|_| MediaError::DamagedPdf)?;
    if document.is_encrypted() || document.was_encrypted() {
        return Err(MediaError::Encrypted);
    }
    let has_an_end = bstr::ByteSlice::rfind(bytes, "%%EOF").is_some();
    if has_an_end && document.page_iter().next().is_some() { Ok(document) } else { Err(MediaError::DamagedPdf) }
}

/// Walks the chunks to the last one, checking the sums of those that a decoder needs, whose names start with a capital.
fn png_is_whole(bytes: &[u8]) -> Option<()> {
    let (mut rest, mut has_pixels) = (bytes.strip_prefix(b"\x89PNG\r\n\x1a\n")?, false);
    loop {
        let (length, after) = rest.split_first_chunk()?;
        let (chunk, after) = after.split_at_checked((u32::from_be_bytes(*length) as usize).checked_add(4)?)?;
        let (sum, after) = after.split_first_chunk()?;
        (chunk[0].is_ascii_lowercase() || crc32fast::hash(chunk) == u32::from_be_bytes(*sum)).then_some(())?;
        if chunk.starts_with(b"IEND") {
            return has_pixels.then_some(());
        }
        has_pixels |= chunk.starts_with(b"IDAT");
        rest = after;
    }
}

/// Skips the segments before the first scan, where a thumbnail has an end mark of its own, then looks for the end.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    let mut rest = &bytes[2..];
    loop {
        rest = match *rest {
            [0xff, 0xda, ..] => return bstr::ByteSlice::contains_str(rest, b"\xff\xd9"),
            [0xff, 0xff, ..] => &rest[1..],
            [0xff, _, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default()
            }
            _ => return false,
        };
    }
}

fn webp_is_whole(bytes: &[u8]) -> bool {
    bytes[4..].split_first_chunk().is_some_and(|(length, rest)| rest.len() >= u32::from_le_bytes(*length) as usize)
}
