//! Reading a response into an answer, within limits of time and size.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use reqwest::Response;
use tokio::time::{Instant, timeout_at};

use super::http::{self, LONG_SILENCE};
use super::wire::{Growth, Progress, Reader};
use super::{Answer, Fault, OnText, events};
use crate::client;
use crate::config::ModelEntry;

/// After a complete answer, how long its usage is waited for.
const AWAIT_USAGE: Duration = Duration::from_secs(2);
/// After the last event, how long the stream's end is waited for, which lets the connection be used again.
const AWAIT_END: Duration = Duration::from_millis(100);
/// Text, reasoning and arguments together.
const MAX_ANSWER_BYTES: usize = 4 << 20;
const NO_STREAM: &str = "it did not answer with a stream of events; is its api_base right?";

/// `on_progress` gets the text so far whenever the answer has grown, be it only by reasoning.
pub(super) async fn read(
    entry: &ModelEntry,
    response: Response,
    reader: &mut dyn Reader,
    answer: &mut Answer,
    on_progress: OnText<'_>,
) -> Result<(), Fault> {
    let content_type = response.headers().get("content-type");
    if content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/json")) {
        // This server does not stream.
        let (body, _) = http::in_time(entry, client::read_capped(response, MAX_ANSWER_BYTES)).await?;
        return match reader.event(&String::from_utf8_lossy(&body), answer)? {
            Progress::Complete => Ok(()),
            Progress::Added(_) => Err(Fault::passing(NO_STREAM)),
        };
    }
    let chunks = stream::try_unfold(response, move |mut response| async move {
        let chunk = http::in_time(entry, response.chunk()).await?;
        Ok(chunk.map(|chunk| (Vec::from(chunk), response)))
    });
    read_events(events::data(chunks.boxed()).boxed(), reader, answer, LONG_SILENCE, on_progress).await
}

/// Gives up when the answer has not grown for `max_stall`, however many events arrive.
async fn read_events(
    mut events: BoxStream<'_, Result<String, Fault>>,
    reader: &mut dyn Reader,
    answer: &mut Answer,
    max_stall: Duration,
    on_progress: OnText<'_>,
) -> Result<(), Fault> {
    let (mut began, mut size, mut deadline) = (false, 0, Instant::now() + max_stall);
    let patience = loop {
        // The timeout alone would never fire while events keep coming.
        let event = timeout_at(deadline, events.next()).await.ok().filter(|_| Instant::now() < deadline);
        let Some(event) = event else {
            return Err(Fault::passing(format!(
                "it added nothing to its answer for {} s",
                max_stall.as_secs()
            )));
        };
        let data =
            event.ok_or_else(|| Fault::passing(if began { "its answer broke off" } else { NO_STREAM }))??;
        began = true;
        if data == "[DONE]" {
            break AWAIT_END;
        }
        match reader.event(&data, answer)? {
            Progress::Complete => break AWAIT_USAGE,
            Progress::Added(Growth { bytes, has_content }) => {
                size += bytes;
                if has_content {
                    deadline = Instant::now() + max_stall;
                    on_progress(&answer.text);
                }
            }
        }
        if size > MAX_ANSWER_BYTES {
            return Err(events::endless());
        }
    };
    // The usage may still follow. Nothing that follows a complete answer spoils it.
    deadline = Instant::now() + patience;
    while let Ok(Some(Ok(data))) = timeout_at(deadline, events.next()).await
        && Instant::now() < deadline
    {
        match data.as_str() {
            "[DONE]" => deadline = deadline.min(Instant::now() + AWAIT_END),
            data => drop(reader.event(data, answer)),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::models::{anthropic, chat_completions, responses};

    #[tokio::test]
    async fn a_stream_of_empty_events_is_given_up() {
        let formats: [(Box<dyn Reader>, _); 3] = [
            (
                Box::<chat_completions::Stream>::default(),
                r#"{"choices": [{"delta": {"role": "assistant", "content": "", "reasoning_content": ""}}]}"#,
            ),
            (
                Box::<anthropic::Stream>::default(),
                r#"{"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": ""}}"#,
            ),
            (Box::<responses::Stream>::default(), r#"{"type": "response.output_text.delta", "delta": ""}"#),
        ];
        for (mut reader, event) in formats {
            let events = stream::repeat_with(|| Ok(event.to_owned())).boxed();
            let on_progress = |_: &str| panic!("{event} counted as progress");
            let fault = read_events(
                events,
                reader.as_mut(),
                &mut Answer::default(),
                Duration::from_millis(5),
                &on_progress,
            )
            .await
            .err()
            .unwrap();
            assert!(fault.to_string().contains("added nothing"), "{fault}");
        }
    }

    #[tokio::test]
    async fn arguments_of_white_space_count_towards_the_size_limit() {
        let spaces = " ".repeat(MAX_ANSWER_BYTES / 4);
        let formats: [(Box<dyn Reader>, _); 3] = [
            (
                Box::<chat_completions::Stream>::default(),
                json!({"choices": [{"delta": {"tool_calls": [{"function": {"arguments": spaces}}]}}]}),
            ),
            (
                Box::<anthropic::Stream>::default(),
                json!({"type": "content_block_delta", "index": 0, "delta": {"partial_json": spaces}}),
            ),
            (
                Box::<responses::Stream>::default(),
                json!({"type": "response.function_call_arguments.delta", "delta": spaces}),
            ),
        ];
        for (mut reader, event) in formats {
            let events = stream::repeat_with(|| Ok(event.to_string())).take(5).boxed();
            let result =
                read_events(events, reader.as_mut(), &mut Answer::default(), LONG_SILENCE, &|_| ()).await;
            assert_eq!(result.err().unwrap().to_string(), "its answer does not end");
        }
    }
}
