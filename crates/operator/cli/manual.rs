//! Keeps `docs/operator.1` true to the command line. Only tests compile this.

use std::io::{self, Write};
use std::path::Path;

use clap::{Command, CommandFactory};
use clap_mangen::Man;

const CLOSING: &str = r".SH EXIT STATUS
0 on success, 1 on a failure, 2 for a mistake in the arguments, and 78 for one in the configuration.
.SH ENVIRONMENT
Each setting has a variable: \fBOPERATOR_\fR and its path in capitals. \fBoperator config show\fR lists the settings.
.TP
\fBOPERATOR_HOME\fR, \fBOPERATOR_CONFIG\fR
The home folder (\fI~/.operator\fR) and the config file.
.TP
\fBOPERATOR_LOG_LEVEL\fR, \fBOPERATOR_LOG_FORMAT\fR
What is logged (\fBinfo\fR), and \fBjson\fR for one JSON object a line.
.SH SIGNALS
SIGHUP reloads the settings. SIGTERM and SIGINT give running turns 10 seconds; the rest resumes at the next start.
.SH FILES
.TP
\fI~/.operator/config.json\fR
The settings.
.TP
\fI~/.operator/workspace\fR
The folder that the agent works in.
.TP
\fI~/.operator/state\fR
History, the audit trail and the control socket.
";

fn page() -> io::Result<String> {
    let mut root = super::Cli::command().disable_help_subcommand(true);
    root.build();
    let (man, mut page) = (Man::new(root.clone()).source("operator"), Vec::new());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_description_section(&mut page)?;
    man.render_options_section(&mut page)?;
    writeln!(page, ".SH COMMANDS")?;
    root.get_subcommands().try_for_each(|command| describe(command, &mut page))?;
    // Each section begins with the same definition of an apostrophe, which is needed once.
    let page = String::from_utf8_lossy(&page);
    let preamble: String = page.split_inclusive('\n').take(2).collect();
    Ok(format!("{preamble}{}{CLOSING}", page.replace(&preamble, "")))
}

/// clap_mangen makes a page for each command, whose sections here become one subsection.
fn describe(command: &Command, page: &mut Vec<u8>) -> io::Result<()> {
    if command.has_subcommands() {
        return command.get_subcommands().try_for_each(|command| describe(command, page));
    }
    let own = command.clone().mut_args(|arg| {
        let is_everywhere = arg.is_global_set() || arg.get_id() == "help";
        arg.hide(is_everywhere)
    });
    let (man, mut sections) = (Man::new(own), Vec::new());
    man.render_description_section(&mut sections)?;
    man.render_options_section(&mut sections)?;
    writeln!(page, ".SS {}", command.get_bin_name().unwrap_or_default())?;
    let sections = String::from_utf8_lossy(&sections);
    sections.lines().filter(|line| !line.starts_with(".SH")).try_for_each(|line| writeln!(page, "{line}"))
}

#[test]
fn the_man_page_matches_the_command_line() {
    let (file, current) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/operator.1"), page().unwrap());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&file, &current).unwrap();
    }
    let kept = std::fs::read_to_string(file).unwrap();
    assert!(kept == current, "docs/operator.1 is stale; run this test with UPDATE_DOCS=1");
}
