use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lopdf::{Document, Object, dictionary};

use super::*;

/// One grey pixel, in a picture that claims to be `width` wide.
pub fn png(width: u32) -> Vec<u8> {
    let chunk =
        |body: &[u8]| [&(body.len() as u32 - 4).to_be_bytes(), body, &crc32fast::hash(body).to_be_bytes()].concat();
    let header = [b"IHDR", &width.to_be_bytes()[..], &[0, 0, 0, 1, 8, 0, 0, 0, 0]].concat();
    let pixels = b"IDAT\x78\x9c\x63\x60\x00\x00\x00\x02\x00\x01";
    [b"\x89PNG\r\n\x1a\n".to_vec(), chunk(&header), chunk(pixels), chunk(b"IEND")].concat()
}

/// Page `n` is `n` points wide.
fn pdf(pages: i64) -> Vec<u8> {
    let mut document = Document::with_version("1.5");
    let tree = document.new_object_id();
    let page = |width: i64| dictionary! {"Type" => "Page", "Parent" => tree, "MediaBox" => [0, 0, width, 9].map(Object::from).to_vec()};
    let kids: Vec<Object> = (1..=pages).map(|width| document.add_object(page(width)).into()).collect();
    document.objects.insert(tree, dictionary! {"Type" => "Pages", "Kids" => kids, "Count" => pages}.into());
    let catalog = document.add_object(dictionary! {"Type" => "Catalog", "Pages" => tree});
    document.trailer.set("Root", catalog);
    let mut bytes = Vec::new();
    document.save_to(&mut bytes).unwrap();
    bytes
}

fn page_widths(result: &ToolResult) -> Vec<i64> {
    let bytes = BASE64_STANDARD.decode(result.content[1]["source"]["data"].as_str().unwrap()).unwrap();
    let document = Document::load_mem(&bytes).unwrap();
    let width = |page| document.get_dictionary(page)?.get(b"MediaBox")?.as_array()?[2].as_i64();
    document.page_iter().map(|page| width(page).unwrap()).collect()
}

#[test]
fn an_image_is_sent_as_what_its_bytes_say() {
    let repo = Repo::new();
    repo.put("photo.JPG", png(1));
    let block = &play(&repo, &[], [read("photo.JPG")]).results[0].content[0];
    assert_eq!(
        block["source"],
        json!({"type": "base64", "media_type": "image/png", "data": BASE64_STANDARD.encode(png(1))})
    );
}

#[test]
fn what_the_api_would_refuse_never_enters_history() {
    let repo = Repo::new();
    let mut flipped = png(1);
    flipped[44] ^= 1;
    let files: [(&str, &[u8], &str); 10] = [
        ("a.png", b"<html>404</html>", "its name says .png"),
        ("empty.png", b"", "its name says .png"),
        ("cut.png", &png(1)[..50], "cut short"),
        ("flipped.png", &flipped, "damaged"),
        ("wide.png", &png(9000), "9000 by 1 pixels"),
        ("cut.jpg", b"\xff\xd8\xff\xc0\0\x0b\x08\0\x01\0\x01\x01\x01\x11\0\xff\xda\0\x08abcdefgh", "cut short"),
        ("cut.gif", b"GIF89a\x01\0\x01\0\0\0\0,\0\0", "cut short"),
        ("cut.webp", b"RIFF\xff\0\0\0WEBPVP8L\x0d\0\0\0\x2f\0\0\0\x10\x07\x10\x11\x11\x88", "cut short"),
        ("a.pdf", b"<html>", "its name says .pdf"),
        ("cut.pdf", &pdf(3)[..200], "cut short"),
    ];
    let played = play(&repo, &[], files.map(|(name, bytes, _)| read(repo.put(name, bytes).to_str().unwrap())));
    for (index, (_, _, words)) in files.iter().enumerate() {
        played.failed(index, words);
        assert!(!played.results[index].content.to_string().contains("base64"));
    }
}

#[test]
fn a_pdf_is_read_some_pages_at_a_time() {
    let repo = Repo::new();
    repo.put("a.pdf", pdf(30));
    let pages = |pages: Value| tool_use("Read", json!({"file_path": "a.pdf", "pages": pages}));
    let played = play(&repo, &[], [Value::Null, json!("29-40"), json!(7), json!("31"), json!("5-2")].map(pages));
    assert!(played.text(0).starts_with("[Pages 1-20 of 30."));
    assert_eq!(page_widths(&played.results[0]), Vec::from_iter(1..=20));
    assert_eq!(page_widths(&played.results[1]), [29, 30]);
    assert_eq!(page_widths(&played.results[2]), [7]);
    played.failed(3, "only 30 pages");
    played.failed(4, "pages must look like");
}

#[test]
fn a_wrong_sum_on_a_chunk_that_decoders_skip_does_not_matter() {
    let (repo, png) = (Repo::new(), png(1));
    repo.put("a.png", [&png[..33], b"\0\0\0\x03tEXta\0b\0\0\0\0", &png[33..]].concat());
    assert_eq!(play(&repo, &[], [read("a.png")]).results[0].content[0]["type"], "image");
}
