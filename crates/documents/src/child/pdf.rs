//! The text of a PDF, page by page.

use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result, bail, ensure};
use pdf_extract::content::{Content, Operation};
use pdf_extract::{Dictionary, Document, Error, Object, ObjectId, PlainTextOutput, Stream, output_doc_page};

use super::{DAMAGED, pdf_form};

const ENCRYPTED: &str = "it is encrypted; ask for a copy without a password";

/// Pages are numbered from 1, and 0 stands for none. It is a static so that the panic hook can read it.
static PAGE_BEING_READ: AtomicU32 = AtomicU32::new(0);

pub(super) fn page_being_read() -> Option<u32> {
    Some(PAGE_BEING_READ.load(Ordering::Relaxed)).filter(|&page| page > 0)
}

/// Writes each page as soon as it is read, so that a later page that fails does not take the earlier ones with it.
pub(super) fn write_text(bytes: &[u8], first_page: u32, output: &mut impl Write) -> Result<()> {
    // Loading decrypts a file whose password is empty, as is usual when only printing or copying is restricted.
    let mut document = match Document::load_mem(bytes) {
        Err(Error::Decryption(_) | Error::InvalidPassword) => bail!(ENCRYPTED),
        loaded => loaded.context(DAMAGED)?,
    };
    ensure!(!document.trailer.has(b"Encrypt"), ENCRYPTED);
    let (pages, mut has_text) = (document.get_pages(), false);
    ensure!(!pages.is_empty(), "it is damaged: it has no pages");
    empty_images(&mut document);
    for (&number, &page) in pages.range(first_page..) {
        PAGE_BEING_READ.store(number, Ordering::Relaxed);
        keep_only_text(&mut document, page)?;
        let mut text = String::new();
        output_doc_page(&document, &mut PlainTextOutput::new(&mut text), number)?;
        text.truncate(text.trim_end().len());
        text += &pdf_form::values(&document, page);
        PAGE_BEING_READ.store(0, Ordering::Relaxed);
        if !text.trim().is_empty() {
            writeln!(output, "[Page {number} of {}]\n{}\n", pages.len(), text.trim())?;
            has_text = true;
        }
    }
    ensure!(
        has_text || first_page > 1,
        "it has no text, so it may be a scan; turn its pages into images with exec, and read those"
    );
    Ok(())
}

/// The library reads an image's pixels as drawing commands, and panics if they happen to spell one.
fn empty_images(document: &mut Document) {
    for stream in document.objects.values_mut().filter_map(|object| object.as_stream_mut().ok()) {
        if stream.dict.get(b"Subtype").and_then(Object::as_name).is_ok_and(|name| name == b"Image") {
            stream.set_plain_content(Vec::new());
        }
    }
}

/// Rewrites a page for the library, which panics on some colour spaces, and skips the text of the operators `'` and `"`.
fn keep_only_text(document: &mut Document, page: ObjectId) -> Result<()> {
    let mut operations = Vec::new();
    for mut operation in document.get_and_decode_page_content(page)?.operations {
        match operation.operator.as_str() {
            "'" | "\"" => {
                operations.push(Operation::new("T*", Vec::new()));
                operations.push(Operation::new("Tj", Vec::from_iter(operation.operands.pop())));
            }
            "BT" | "ET" | "cm" | "q" | "Q" | "Do" => operations.push(operation),
            // The names of the other text operators all begin so.
            name if name.starts_with('T') => operations.push(operation),
            _ => {}
        }
    }
    let content = Content { operations }.encode()?;
    let stream = document.add_object(Stream::new(Dictionary::new(), content));
    document.get_dictionary_mut(page)?.set("Contents", stream);
    Ok(())
}
