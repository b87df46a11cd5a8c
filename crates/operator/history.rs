//! A conversation as it is stored: in no provider's shape.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    /// Stands for the turns that were compacted away.
    Summary { text: String },
    User {
        text: String,
        /// Workspace paths.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<String>,
    },
    Assistant {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        calls: Vec<Call>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reasoning: Option<Reasoning>,
    },
    Tool {
        call_id: String,
        text: String,
        /// The paths of the images that the call read.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<String>,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) id: String,
    pub(crate) name: String,
    /// As the model wrote them, which may be broken JSON.
    pub(crate) arguments: String,
}

/// Signed or hidden reasoning. Only its `origin` gets it back, and no chat ever sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reasoning {
    pub(crate) origin: String,
    pub(crate) data: Box<RawValue>,
}

impl Entry {
    pub(crate) fn said(text: impl Into<String>) -> Self {
        Self::Assistant { text: text.into(), calls: Vec::new(), reasoning: None }
    }

    pub(crate) fn result(call_id: String, text: String) -> Self {
        Self::Tool { call_id, text, images: Vec::new() }
    }

    pub(crate) fn text(&self) -> &str {
        let (Self::Summary { text }
        | Self::User { text, .. }
        | Self::Assistant { text, .. }
        | Self::Tool { text, .. }) = self;
        text
    }

    pub(crate) fn calls(&self) -> &[Call] {
        match self {
            Self::Assistant { calls, .. } => calls,
            _ => &[],
        }
    }

    pub(crate) fn images(&self) -> &[String] {
        match self {
            Self::User { images, .. } | Self::Tool { images, .. } => images,
            _ => &[],
        }
    }
}

/// An entry to stand in for one that cannot be read, of the kind that keeps every call beside its result.
pub(crate) fn placeholder(before: &[Option<Entry>], after: &[Option<Entry>]) -> Entry {
    let text = "[This part of the conversation was lost.]".to_owned();
    let result_id = |entry: &Option<Entry>| match entry {
        Some(Entry::Tool { call_id, .. }) => Some(call_id.clone()),
        _ => None,
    };
    let answered = before.iter().rev().map_while(result_id).count();
    let previous = before.iter().rev().nth(answered).and_then(Option::as_ref);
    if let Some(call) = previous.and_then(|entry| entry.calls().get(answered)) {
        return Entry::result(call.id.clone(), text);
    }
    let call = |id| Call { id, name: "unknown".into(), arguments: "{}".into() };
    let calls: Vec<_> = after.iter().map_while(result_id).map(call).collect();
    match before.last() {
        None | Some(Some(Entry::Summary { .. } | Entry::Assistant { .. })) if calls.is_empty() => {
            Entry::User { text, images: Vec::new() }
        }
        _ => Entry::Assistant { text, calls, reasoning: None },
    }
}
