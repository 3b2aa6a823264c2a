//! Pairs the results of tools with their calls.
//!
//! Most templates show no ids, so a model can tell which call a result answers only by its place.

use std::collections::{HashMap, VecDeque};

use crate::shared::job::{Message, Role};

/// Puts the results that follow an assistant's message in the order of their calls, and gives each
/// its tool's name. A result belongs to the nearest earlier call with its id.
pub(super) fn pair_with_calls(messages: &mut [Message]) {
    // For each id, the place in the chat and the name of its latest calls. Some clients repeat an id
    // within one message, and those calls are answered in turn.
    let mut calls: HashMap<String, VecDeque<(usize, String)>> = HashMap::new();
    let mut count = 0;
    for turn in messages.chunk_by_mut(|_, next| next.role != Role::Assistant) {
        for call in &turn[0].tool_calls {
            calls.remove(&call.id);
        }
        for call in &turn[0].tool_calls {
            calls.entry(call.id.clone()).or_default().push_back((count, call.name.clone()));
            count += 1;
        }

        let mut results = Vec::new();
        for message in turn.iter_mut().filter(|message| message.role == Role::Tool) {
            let mut result = std::mem::replace(message, Message::new(Role::Tool));
            let waiting = result.tool_call_id.as_ref().and_then(|id| calls.get_mut(id));
            let call = waiting.and_then(|waiting| {
                if waiting.len() > 1 { waiting.pop_front() } else { waiting.front().cloned() }
            });
            let place = call.as_ref().map_or(usize::MAX, |(place, _)| *place);
            result.name = call.map(|(_, name)| name).or(result.name);
            results.push((place, result));
        }
        results.sort_by_key(|(place, _)| *place);
        let slots = turn.iter_mut().filter(|message| message.role == Role::Tool);
        for (slot, (_, result)) in slots.zip(results) {
            *slot = result;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shared::job::ToolCall;

    fn calling(calls: &[(&str, &str)]) -> Message {
        let call = |&(id, name): &(&str, &str)| ToolCall {
            id: id.into(),
            name: name.into(),
            arguments: "{}".into(),
        };
        Message { tool_calls: calls.iter().map(call).collect(), ..Message::new(Role::Assistant) }
    }

    fn result(id: &str, content: &str) -> Message {
        Message { tool_call_id: Some(id.into()), content: content.into(), ..Message::new(Role::Tool) }
    }

    /// Each result, as `name:content`.
    fn paired(mut messages: Vec<Message>) -> Vec<String> {
        pair_with_calls(&mut messages);
        let results = messages.into_iter().filter(|message| message.role == Role::Tool);
        results.map(|result| format!("{}:{}", result.name.unwrap_or_default(), result.content)).collect()
    }

    #[test]
    fn results_take_the_order_of_their_calls_and_one_without_a_call_comes_last() {
        let calls = calling(&[("a", "tide"), ("b", "moon")]);
        let chat =
            vec![calls, result("x", "0"), result("b", "2"), Message::new(Role::User), result("a", "1")];
        assert_eq!(paired(chat), ["tide:1", "moon:2", ":0"]);
    }

    #[test]
    fn an_id_that_is_used_again_names_the_nearest_earlier_call() {
        let chat = vec![
            calling(&[("0", "tide")]),
            result("0", "1"),
            calling(&[("0", "moon"), ("0", "wind")]),
            result("0", "2"),
            result("0", "3"),
            calling(&[("0", "rain")]),
        ];
        assert_eq!(paired(chat), ["tide:1", "moon:2", "wind:3"]);
    }
}
