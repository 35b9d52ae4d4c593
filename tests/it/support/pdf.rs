//! PDFs of blank pages.

use lopdf::{Document, Object, Stream, dictionary};

/// A PDF of `pages` pages, made heavier by `ballast` bytes.
pub fn pdf(pages: u32, ballast: usize) -> Vec<u8> {
    let mut document = Document::with_version("1.5");
    let tree = document.new_object_id();
    let kids: Vec<Object> =
        (0..pages).map(|_| document.add_object(dictionary! {"Type" => "Page", "Parent" => tree}).into()).collect();
    document.objects.insert(tree, dictionary! {"Type" => "Pages", "Count" => pages, "Kids" => kids}.into());
    document.add_object(Stream::new(dictionary! {}, vec![b' '; ballast]));
    let catalog = document.add_object(dictionary! {"Type" => "Catalog", "Pages" => tree});
    document.trailer.set("Root", catalog);
    let mut bytes = Vec::new();
    document.save_to(&mut bytes).unwrap();
    bytes
}
