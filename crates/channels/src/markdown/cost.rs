//! The shapes of Markdown on which the parser's work grows faster than the text. No real answer has them.

/// Whether tables lack far more cells than the text has bytes. The parser fills in every missing cell.
pub(super) fn has_sparse_tables(source: &str) -> bool {
    const ALLOWANCE: usize = 10_000;
    let (mut columns, mut missing) = (0_usize, 0_usize);
    for line in lines(source) {
        let pipes = line.matches('|').count() - line.matches("\\|").count();
        if consists_of(line, b" \t") {
            columns = 0;
        } else if line.contains('-') && consists_of(line, b"|-: \t>") {
            columns = columns.max(pipes);
        }
        missing = missing.saturating_add(columns.saturating_sub(pipes));
    }
    missing > source.len() + ALLOWANCE
}

/// Whether very many lines meet very deep lists or quotes. The parser visits every level for each line.
pub(super) fn is_nested_too_deeply(source: &str) -> bool {
    const ALLOWANCE: usize = 10_000_000;
    let markers = |line: &str| line.bytes().take_while(|byte| b" \t>-+*.)0123456789".contains(byte)).count();
    let depth = lines(source).map(markers).max().unwrap_or(0);
    depth.saturating_mul(lines(source).count()) > source.len().saturating_mul(20) + ALLOWANCE
}

/// A lone carriage return ends a line of Markdown too.
fn lines(source: &str) -> impl Iterator<Item = &str> {
    source.lines().flat_map(|line| line.split('\r'))
}

fn consists_of(line: &str, bytes: &[u8]) -> bool {
    line.bytes().all(|byte| bytes.contains(&byte))
}
