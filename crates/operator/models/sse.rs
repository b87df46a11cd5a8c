//! Splits a stream of server-sent events, however its bytes were cut. Comments and pings are left out.

#[derive(Default)]
pub(super) struct Events {
    line: Vec<u8>,
    /// The last line ended in a carriage return, to which a line feed may belong.
    after_return: bool,
    event: Event,
    is_ping: bool,
}

#[derive(Default)]
pub(super) struct Event {
    pub(super) data: String,
    pub(super) is_error: bool,
}

impl Events {
    pub(super) fn feed(&mut self, bytes: &[u8]) -> impl Iterator<Item = Event> {
        let ends_line = |byte: &u8| matches!(byte, b'\n' | b'\r');
        bytes.split_inclusive(ends_line).filter_map(move |piece| {
            if std::mem::replace(&mut self.after_return, piece.ends_with(b"\r")) && piece == b"\n" {
                return None;
            }
            self.line.extend_from_slice(piece);
            piece.last().is_some_and(ends_line).then(|| self.end_line())?
        })
    }

    fn end_line(&mut self) -> Option<Event> {
        let text = String::from_utf8_lossy(&self.line);
        let line = text.trim_start_matches('\u{feff}').trim_ascii_end();
        let is_blank = line.is_empty();
        match line.split_once(':').map(|(field, value)| (field, value.trim_ascii_start())) {
            Some(("data", data)) => self.event.data.push_str(data),
            Some(("event", name)) => (self.event.is_error, self.is_ping) = (name == "error", name == "ping"),
            // Older versions of llama.cpp.
            Some(("error", data)) => self.event = Event { data: data.into(), is_error: true },
            _ => {}
        }
        self.line.clear();
        let (event, is_ping) =
            is_blank.then(|| (std::mem::take(&mut self.event), std::mem::take(&mut self.is_ping)))?;
        (!is_ping && !event.data.is_empty()).then_some(event)
    }
}

#[cfg(test)]
mod tests {
    use super::Events;

    #[test]
    fn events_do_not_depend_on_where_the_bytes_are_cut() {
        let stream = ": ping\r\n\r\nevent: a\r\ndata: {\"t\":\"語😀\"}\r\n\r\ndata:[1,\r\ndata: 2]\r\rdata: [DONE]\n\n";
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let (mut events, mut seen, mut rest) = (Events::default(), Vec::new(), stream.as_bytes());
            while !rest.is_empty() {
                let (piece, later) = rest.split_at(random.usize(..=rest.len().min(9)));
                seen.extend(events.feed(piece).map(|event| event.data));
                rest = later;
            }
            assert_eq!(seen, ["{\"t\":\"語😀\"}", "[1,2]", "[DONE]"]);
        }
    }
}
