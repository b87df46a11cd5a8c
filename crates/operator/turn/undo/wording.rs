//! What people and the model read about undo, in Markdown.

use std::fmt::Write;

use operator_undo::{Changes, Finished, Listed, Reason, Report, Warning};

use crate::store::UndoAction;
use crate::text::{clip, code_span};
use crate::turn::renderer::Renderer;

const MAX_PATH_BYTES: usize = 300;

/// `None` if there is nothing to say after the turn.
pub(super) fn after_turn(finished: &Finished, renderer: &Renderer) -> Option<String> {
    let removed = match (finished.removed_files, renderer.command("undo")) {
        (0, _) => None,
        (1, undo) => Some(format!("This turn removed 1 file. Send {undo} to take the turn back.")),
        (count, undo) => Some(format!("This turn removed {count} files. Send {undo} to take the turn back.")),
    };
    let warning = finished.warning.as_ref().map(|warning| {
        let why = match warning {
            Warning::DoesNotFit => {
                "the workspace is too large to save.\nFor my owner: the limit is `agents.defaults.undo_mb`"
                    .into()
            }
            Warning::DiskFull => "the disk is nearly full".into(),
            Warning::Failed(error) => format!("saving the files failed ({})", code_span(error)),
            _ => "the files were not saved".into(),
        };
        format!("Some changes to the workspace cannot be undone, because {why}.")
    });
    [removed, warning].into_iter().flatten().reduce(|first, second| format!("{first}\n{second}"))
}

pub(super) fn nothing_to_do(action: UndoAction) -> &'static str {
    match action {
        UndoAction::Changes => "I have no changes on record for this conversation.",
        UndoAction::Undo | UndoAction::UndoAll => "There is nothing to undo in this conversation.",
        UndoAction::Redo | UndoAction::RedoAll => "There is nothing to redo in this conversation.",
    }
}

/// Names at most `limit` paths of each list.
pub(super) fn changes(changes: &Changes, limit: usize) -> String {
    let mut text = "These are the latest turn's changes.".to_owned();
    for (heading, paths) in
        [("Added", &changes.added), ("Changed", &changes.changed), ("Removed", &changes.removed)]
    {
        text += &list(heading, paths, limit, |each| path(each));
    }
    if changes.diff_is_cut {
        text += "\n\nThe diff was too large, so some files are missing from it.";
    }
    text
}

/// Names at most `limit` paths of each list.
pub(super) fn report(report: &Report, limit: usize) -> String {
    let summary = match (did_anything(report), report.is_redo) {
        (false, _) => "No file was changed.",
        (true, false) => "I took back the turn's changes.",
        (true, true) => "I took back the undo.",
    };
    let left_alone = |(name, reason): &(String, Reason)| match reason {
        Reason::Failed(error) => format!("{}: {}", path(name), code_span(error)),
        _ => format!("{}: {reason}", path(name)),
    };
    [
        summary.into(),
        list("Restored", &report.restored, limit, |each| path(each)),
        list("Removed", &report.removed, limit, |each| path(each)),
        list("Left alone", &report.left_alone, limit, left_alone),
    ]
    .concat()
}

/// The commands that can follow a report, as a paragraph to append to it.
pub(super) fn advice(report: &Report, renderer: &Renderer) -> String {
    let same = if report.is_redo { "redo" } else { "undo" };
    let has = |reason: Reason| report.left_alone.items.iter().any(|(_, why)| *why == reason);
    let mut sentences = Vec::new();
    if has(Reason::ChangedLater) || has(Reason::ChangedMeanwhile) {
        let all = renderer.command(&format!("{same} all"));
        sentences.push(format!("{all} also replaces the files that others changed."));
    }
    if has(Reason::DiskFull) {
        sentences.push(format!("Make room on the disk, and send {} again.", renderer.command(same)));
    }
    // The turn may have compressed or split a file that was never saved.
    let has_unsaved = has(Reason::TooLarge) || has(Reason::NotSaved);
    if has_unsaved && report.removed.count > 0 && !report.is_redo {
        sentences.push("Check that no removed file was the only copy of one that is not saved.".into());
    }
    if did_anything(report) && !report.is_redo {
        sentences.push(format!("{} reverses this.", renderer.command("redo")));
    }
    if sentences.is_empty() { String::new() } else { format!("\n\n{}", sentences.join(" ")) }
}

fn did_anything(report: &Report) -> bool {
    report.restored.count + report.removed.count > 0
}

fn list<T>(heading: &str, listed: &Listed<T>, limit: usize, line: impl Fn(&T) -> String) -> String {
    if listed.count == 0 {
        return String::new();
    }
    let mut text = format!("\n\n{heading}:");
    let shown = &listed.items[..listed.items.len().min(limit)];
    for item in shown {
        let _ = write!(text, "\n- {}", line(item));
    }
    if let more @ 1.. = listed.count.saturating_sub(shown.len() as u64) {
        let _ = write!(text, "\n- and {more} more");
    }
    text
}

fn path(name: &str) -> String {
    code_span(&clip(name, MAX_PATH_BYTES))
}
