//! The text of a Word document: a line for each paragraph or table row.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Cursor};

use anyhow::{Result, ensure};
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;
use zip::ZipArchive;

use crate::MAX_TEXT_BYTES;

type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

/// Word for the web uses the second name.
const BODIES: [&str; 2] = ["word/document.xml", "word/document2.xml"];
/// The start of each part's name, which a number and `.xml` follow, and the title that its text gets.
const OTHER_PARTS: [(&str, &str); 5] = [
    ("word/header", "Page header"),
    ("word/footer", "Page footer"),
    ("word/footnotes", "Footnotes"),
    ("word/endnotes", "Endnotes"),
    ("word/comments", "Comments"),
];

pub(super) fn is_in(archive: &Archive<'_>) -> bool {
    BODIES.iter().any(|name| archive.index_for_name(name).is_some())
}

pub(super) fn text(archive: &mut Archive<'_>) -> Result<String> {
    let names: Vec<String> = archive.file_names().flatten().map(|name| name.into_owned()).collect();
    let mut read = |name: &str| match archive.index_for_name(name) {
        Some(index) => part_text(BufReader::new(archive.by_index(index)?)),
        None => Ok(String::new()),
    };
    let mut text = BODIES.into_iter().map(&mut read).collect::<Result<String>>()?;
    for (start, title) in OTHER_PARTS {
        let is_part = |name: &str| {
            name.strip_prefix(start).is_some_and(|rest| rest.trim_start_matches(char::is_numeric) == ".xml")
        };
        // Each section has its own header and footer, which often repeat the others.
        let mut seen = HashSet::new();
        for name in names.iter().filter(|name| is_part(name)) {
            let part = read(name)?.trim().to_owned();
            if !part.is_empty() && seen.insert(part.clone()) {
                text += &format!("\n[{title}]\n{part}\n");
            }
        }
    }
    Ok(text)
}

fn part_text(xml: impl BufRead) -> Result<String> {
    let (mut reader, mut buffer, mut text) = (Reader::from_reader(xml), Vec::new(), String::new());
    reader.config_mut().expand_empty_elements = true;
    let (mut depth, mut open_cells, mut in_text) = (0_usize, 0_usize, false);
    while text.len() <= MAX_TEXT_BYTES {
        match reader.read_event_into(&mut buffer)? {
            // These hold tab stops, or a second copy of some text.
            Event::Start(tag) if matches!(tag.local_name().as_ref(), "tabs" | "Fallback" | "moveFrom") => {
                reader.read_to_end_into(tag.name(), &mut Vec::new())?;
            }
            Event::Start(tag) => {
                depth += 1;
                match tag.local_name().as_ref() {
                    "t" => in_text = true,
                    "tc" => open_cells += 1,
                    "tab" => text.push('\t'),
                    "br" | "cr" => text.push(if open_cells > 0 { ' ' } else { '\n' }),
                    "noBreakHyphen" => text.push('-'),
                    "numPr" => text.push_str("- "),
                    _ => {}
                }
            }
            Event::End(tag) => {
                depth -= 1;
                match tag.local_name().as_ref() {
                    "t" => in_text = false,
                    "p" => text.push(if open_cells > 0 { ' ' } else { '\n' }),
                    "tc" => {
                        open_cells -= 1;
                        text.push_str("| ");
                    }
                    "tr" => text.push('\n'),
                    _ => {}
                }
            }
            Event::Text(content) if in_text => text += &content.xml10_content(),
            Event::CData(content) if in_text => text += &content.xml10_content(),
            Event::GeneralRef(name) if in_text => text += &unescape(&format!("&{};", name.xml10_content()))?,
            Event::Eof => {
                ensure!(depth == 0, "its XML breaks off");
                break;
            }
            _ => {}
        }
        buffer.clear();
    }
    Ok(text)
}
