//! Splits a stream of server-sent events into their `data`, however its bytes were cut.

#[derive(Default)]
pub(super) struct Events {
    line: Vec<u8>,
    data: String,
}

impl Events {
    pub(super) fn feed<E>(
        &mut self,
        bytes: &[u8],
        mut each: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<(), E> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(piece);
            if !piece.ends_with(b"\n") {
                break;
            }
            let line = self.line.trim_ascii_end();
            if let Some(data) = line.strip_prefix(b"data:") {
                self.data.push_str(&String::from_utf8_lossy(data));
            } else if line.is_empty() && !self.data.is_empty() {
                each(self.data.trim())?;
                self.data.clear();
            }
            self.line.clear();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Events;

    #[test]
    fn events_do_not_depend_on_where_the_bytes_are_cut() {
        let stream =
            ": ping\r\n\r\nevent: a\r\ndata: {\"t\":\"語😀\"}\r\n\r\ndata:[1,\ndata: 2]\n\ndata: [DONE]\n\n";
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let (mut events, mut seen, mut rest) = (Events::default(), Vec::new(), stream.as_bytes());
            while !rest.is_empty() {
                let (piece, later) = rest.split_at(random.usize(..=rest.len().min(9)));
                let fed = events.feed(piece, |data| {
                    seen.push(data.to_owned());
                    Ok::<_, ()>(())
                });
                assert!(fed.is_ok());
                rest = later;
            }
            assert_eq!(seen, ["{\"t\":\"語😀\"}", "[1, 2]", "[DONE]"]);
        }
    }
}
