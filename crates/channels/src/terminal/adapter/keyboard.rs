//! Reading from standard input without holding up the runtime or the process's exit.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::path::Path;

use rustix::termios::{OptionalActions, QueueSelector, Termios, tcflush, tcgetattr, tcsetattr};
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};

const MAX_PIPED_LINE_BYTES: u64 = 1 << 20;
const HISTORY_ENTRIES: usize = 1_000;
const BRACKETED_PASTE_OFF: &str = "\x1b[?2004l";

/// The next message, or `None` at the end of input.
pub(super) async fn message(history_file: &Path) -> io::Result<Option<String>> {
    if !io::stdin().is_terminal() {
        return on_own_thread(piped_line).await;
    }
    let history_file = history_file.to_owned();
    on_own_thread(move || edited_line(&history_file).map_err(io::Error::other)).await
}

/// Only a typed yes is a yes.
pub(super) async fn confirm(action: &str) -> bool {
    // What was typed before the question was on the screen is no answer to it.
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
    let prompt = format!("{action}? [y/N] ");
    let ask = move || editor().and_then(|mut editor| editor.readline(&prompt)).map_err(io::Error::other);
    on_own_thread(ask).await.is_ok_and(|answer| matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}

/// The runtime would wait for a `spawn_blocking` read at exit; nothing waits for a plain thread.
async fn on_own_thread<T: Send + 'static>(
    read: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let _mode = tcgetattr(io::stdin()).ok().map(SavedMode);
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().name("keyboard".to_owned()).spawn(move || drop(sender.send(read())))?;
    receiver.await.map_err(io::Error::other)?
}

/// Takes the terminal out of raw mode if a read is given up, as on SIGTERM.
struct SavedMode(Termios);

impl Drop for SavedMode {
    fn drop(&mut self) {
        if tcgetattr(io::stdin()).is_ok_and(|now| now.local_modes != self.0.local_modes) {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
            let tty = std::fs::File::options().write(true).open("/dev/tty");
            let _ = tty.and_then(|mut tty| writeln!(tty, "{BRACKETED_PASTE_OFF}"));
        }
    }
}

fn editor() -> rustyline::Result<DefaultEditor> {
    // The prompt goes to the terminal itself, so that redirected output holds only answers.
    let config = Config::builder().behavior(Behavior::PreferTerm).max_history_size(HISTORY_ENTRIES)?;
    DefaultEditor::with_config(config.build())
}

fn edited_line(history_file: &Path) -> rustyline::Result<Option<String>> {
    let mut editor = editor()?;
    // There is no history on the first run, and chatting works without one.
    let _ = editor.load_history(history_file);
    loop {
        match editor.readline("> ") {
            Ok(line) => {
                editor.add_history_entry(&line)?;
                // rustyline gives the file mode 0600.
                if let Err(error) = editor.append_history(history_file) {
                    tracing::warn!("cannot save the history in {}: {error}", history_file.display());
                }
                return Ok(Some(line));
            }
            Err(ReadlineError::Interrupted) => {}
            Err(ReadlineError::Eof) => return Ok(None),
            Err(error) => return Err(error),
        }
    }
}

fn piped_line() -> io::Result<Option<String>> {
    let mut line = Vec::new();
    match io::stdin().lock().take(MAX_PIPED_LINE_BYTES + 1).read_until(b'\n', &mut line)? as u64 {
        0 => Ok(None),
        1..=MAX_PIPED_LINE_BYTES => {
            Ok(Some(String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).into()))
        }
        _ => Err(io::Error::other("a line is longer than 1 MiB")),
    }
}
