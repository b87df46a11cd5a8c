//! A model's stream of server-sent events. Comments, pings and lines that are no field are left out.

use futures_util::{Stream, StreamExt, TryStreamExt, future, stream};
use sse_stream::{Error, SseStream};

use super::{Fault, FaultKind};

const MAX_STREAM_BYTES: usize = 64 << 20;
const MAX_EVENT_BYTES: usize = 8 << 20;

pub(super) fn endless() -> Fault {
    Fault::new(FaultKind::Rejected, "its answer does not end".into())
}

/// The data of each event in `chunks`. An error event is a fault.
pub(super) fn data(
    chunks: impl Stream<Item = Result<Vec<u8>, Fault>>,
) -> impl Stream<Item = Result<String, Fault>> {
    let mut lines = Lines::default();
    // The last event may lack its blank line.
    let chunks = chunks.chain(stream::iter([Ok(b"\n\n".to_vec())]));
    let pieces = chunks.and_then(move |chunk| future::ready(lines.split(&chunk)));
    let pieces = pieces.map_ok(|pieces| stream::iter(pieces).map(std::io::Cursor::new).map(Ok::<_, Fault>));
    SseStream::from_bytes_stream(pieces.try_flatten()).filter_map(|event| {
        future::ready(match event {
            Ok(event) => {
                match (event.event.as_deref().map(str::trim), event.data.as_deref().map(str::trim)) {
                    (Some("ping"), _) | (_, None | Some("")) => None,
                    (Some("error"), Some(data)) => Some(Err(Fault::reported(None, None, data))),
                    (_, Some(data)) => Some(Ok(data.to_owned())),
                }
            }
            Err(Error::Body(fault)) => fault.downcast().ok().map(|fault| Err(*fault)),
            Err(Error::Utf8Parse(_)) => Some(Err(Fault::passing("its answer is not UTF-8"))),
            Err(_) => None,
        })
    })
}

/// Hands the parser one line at a time, since it drops the rest of a chunk after a line that it does not know.
#[derive(Default)]
struct Lines {
    unfinished: Vec<u8>,
    stream_bytes: usize,
    event_bytes: usize,
    after_return: bool,
}

impl Lines {
    fn split(&mut self, chunk: &[u8]) -> Result<Vec<Vec<u8>>, Fault> {
        let mut lines = Vec::new();
        for piece in chunk.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            if std::mem::replace(&mut self.after_return, piece.ends_with(b"\r")) && piece == b"\n" {
                continue;
            }
            self.unfinished.extend_from_slice(piece);
            self.event_bytes += piece.len();
            if self.unfinished.pop_if(|byte| matches!(byte, b'\n' | b'\r')).is_none() {
                continue;
            }
            let line = std::mem::take(&mut self.unfinished);
            if line.is_empty() {
                self.event_bytes = 0;
            }
            lines.push(match line.strip_prefix(b"error:") {
                // Older versions of llama.cpp report an error in a field of their own.
                Some(error) => [b"event: error\ndata:", error, b"\n"].concat(),
                None => [&line[..], b"\n"].concat(),
            });
        }
        self.stream_bytes += chunk.len();
        if self.stream_bytes > MAX_STREAM_BYTES || self.event_bytes > MAX_EVENT_BYTES {
            return Err(endless());
        }
        Ok(lines)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn events_do_not_depend_on_where_the_bytes_are_cut() {
        let text = ": ping\r\n\r\nevent: a\r\nodd\r\ndata: {\"t\":\"語😀\"}\r\n\r\ndata:[1,\r\ndata: 2]\r\rdata: [DONE]";
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let (mut chunks, mut rest) = (Vec::new(), text.as_bytes());
            while !rest.is_empty() {
                let (chunk, later) = rest.split_at(random.usize(..=rest.len().min(9)));
                chunks.push(Ok(chunk.to_vec()));
                rest = later;
            }
            let seen: Vec<_> = data(stream::iter(chunks)).try_collect().now_or_never().unwrap().unwrap();
            assert_eq!(seen, ["{\"t\":\"語😀\"}", "[1,\n2]", "[DONE]"]);
        }
    }
}
