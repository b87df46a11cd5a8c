//! Telling the model and the audit trail which hosts a list refused.

const MAX_NAMED: usize = 10;

/// What is said at start and by `doctor`, where a list is set and the backend cannot enforce one.
pub(crate) const LIST_NOT_ENFORCED: &str = "this backend cannot enforce sandbox.allowed_hosts or a profile's list, so those commands have no network";

pub(crate) fn refusal(hosts: &[String]) -> String {
    let more = if hosts.len() > MAX_NAMED { " and others" } else { "" };
    format!("sandbox.allowed_hosts does not allow {}{more}", hosts[..hosts.len().min(MAX_NAMED)].join(", "))
}

/// A line to add to a command's output, or nothing.
pub(super) fn note(hosts: &[String]) -> String {
    if hosts.is_empty() { String::new() } else { format!("\noperator: {}\n", refusal(hosts)) }
}
