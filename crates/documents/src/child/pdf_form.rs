//! The values that were entered in a PDF form. They are no part of a page's own text.

use pdf_extract::{Dictionary, Document, Object, ObjectId, decode_text_string};

/// A damaged file can make a field its own parent.
const MAX_PARENTS: usize = 16;

/// A line for each field on the page that has a value. Each line has its line break before it.
pub(super) fn values(document: &Document, page: ObjectId) -> String {
    let annotations = document.get_page_annotations(page).unwrap_or_default();
    let mut lines: Vec<_> = annotations.into_iter().filter_map(|widget| line(document, widget)).collect();
    // The radio buttons of a group share one field.
    lines.dedup();
    lines.concat()
}

fn line(document: &Document, widget: &Dictionary) -> Option<String> {
    let inherited = |key: &[u8]| {
        let mut field = widget;
        for _ in 0..MAX_PARENTS {
            if let Ok(value) = field.get_deref(key, document) {
                return Some(text(value)).filter(|text| !text.trim().is_empty());
            }
            field = field.get_deref(b"Parent", document).and_then(Object::as_dict).ok()?;
        }
        None
    };
    // `TU` is the name that people see, `T` the one for programs, and `V` the value.
    let name = inherited(b"TU").or_else(|| inherited(b"T")).unwrap_or_default();
    Some(format!("\n[Form field {name}] {}", inherited(b"V")?))
}

fn text(value: &Object) -> String {
    match value {
        // The state of a checkbox or a radio button.
        Object::Name(name) => String::from_utf8_lossy(name).into_owned(),
        Object::Array(choices) => choices.iter().map(text).collect::<Vec<_>>().join(", "),
        // The library drops the line breaks of text that has no byte-order mark.
        Object::String(bytes, _) if bytes.is_ascii() => String::from_utf8_lossy(bytes).into_owned(),
        _ => decode_text_string(value).unwrap_or_default(),
    }
    .replace('\r', "\n")
}
