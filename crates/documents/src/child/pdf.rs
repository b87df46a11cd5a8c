//! The text of a PDF, page by page.

use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use pdf_extract::{Document, Error, PlainTextOutput, output_doc_page};

use super::DAMAGED;

const ENCRYPTED: &str = "it is encrypted; ask for a copy without a password";

/// Writes each page as soon as it is read, so that a later page that fails does not take the earlier ones with it.
pub(super) fn write_text(bytes: &[u8], output: &mut impl Write) -> Result<()> {
    // Loading decrypts a file whose password is empty, as is usual when only printing or copying is restricted.
    let document = match Document::load_mem(bytes) {
        Err(Error::Decryption(_) | Error::InvalidPassword) => bail!(ENCRYPTED),
        loaded => loaded.context(DAMAGED)?,
    };
    ensure!(!document.trailer.has(b"Encrypt"), ENCRYPTED);
    let (pages, mut has_text) = (document.get_pages(), false);
    ensure!(!pages.is_empty(), "it is damaged: it has no pages");
    for &number in pages.keys() {
        let mut text = String::new();
        output_doc_page(&document, &mut PlainTextOutput::new(&mut text), number).context(DAMAGED)?;
        if !text.trim().is_empty() {
            writeln!(output, "[Page {number} of {}]\n{}\n", pages.len(), text.trim())?;
            has_text = true;
        }
    }
    ensure!(
        has_text,
        "it has no text, so it may be a scan; turn its pages into images with exec, and read those"
    );
    Ok(())
}
