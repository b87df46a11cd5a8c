//! Which paths a command plainly changes. The sandbox stops the writes that are not plain to see.

use crate::commands::Command;
use crate::listed;
use crate::options::{self, has, operands};
use crate::programs::path_candidates;

const CHANGE_ALL: &str = "rm rmdir unlink mv mkdir mkfifo tee shred chmod chown chgrp";
const CHANGE_LAST: &str = "cp ln install rsync";

pub(crate) fn changed_paths(command: &Command) -> Vec<&str> {
    let (name, args) = (command.name.as_str(), command.args());
    let words = || args.iter().map(|arg| arg.text.as_str());
    let mut paths: Vec<&str> = match name {
        "dd" => words().filter_map(|word| word.strip_prefix("of=")).collect(),
        "touch" | "truncate" => operands(&options::read(args, &["-r -d -t -s --reference"])).collect(),
        "sed" if has(&options::read(args, &["-e -f"]), "-i --in-place") => path_candidates(name, args),
        "find" if words().any(|word| word == "-delete") => {
            words().take_while(|word| !word.starts_with('-')).collect()
        }
        _ if listed(CHANGE_ALL, name) => operands(&options::read(args, &["--reference"])).collect(),
        _ if listed(CHANGE_LAST, name) => {
            let items = options::read(args, &[if name == "rsync" { "" } else { "-t --target-directory" }]);
            let folder =
                items.iter().filter(|item| item.is("-t --target-directory")).find_map(|item| item.value);
            folder.or(operands(&items).skip(1).last()).into_iter().collect()
        }
        _ => Vec::new(),
    };
    // `2>&1` names a descriptor.
    let files = command.output_redirects().filter(|redirect| redirect.operator.text != ">&");
    paths.extend(files.map(|redirect| redirect.target.text.as_str()));
    paths
}
