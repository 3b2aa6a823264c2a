//! The responses that later requests can go on from. They are kept in memory alone, and each is private to
//! the key that made it. Those that were used longest ago make room.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::{Arc, Mutex, MutexGuard},
};

use serde_json::Value;

use crate::{host::registry::Caller, shared::job::Scope};

const MOST_RESPONSES: usize = 10_000;
/// About what the bookkeeping of one item takes.
const OVERHEAD: usize = 128;

/// An input or output item. It is kept as text, which is far smaller than a tree of values.
pub(super) struct Item {
    pub id: String,
    json: String,
}

impl Item {
    pub(super) fn new(item: &Value) -> Arc<Self> {
        Arc::new(Self { id: item["id"].as_str().unwrap_or_default().into(), json: item.to_string() })
    }

    pub(super) fn bytes(&self) -> usize {
        OVERHEAD + self.id.len() + self.json.len()
    }

    pub(super) fn value(&self) -> Value {
        self.json.parse().expect("it was written as JSON")
    }
}

pub(super) struct StoredResponse {
    pub id: String,
    pub json: String,
    /// The whole conversation before it. Responses that go on from one another share their items.
    pub input: Vec<Arc<Item>>,
    pub output: Vec<Arc<Item>>,
}

impl StoredResponse {
    pub(super) fn items(&self) -> impl Iterator<Item = &Arc<Item>> {
        self.input.iter().chain(&self.output)
    }

    /// A shared item counts for every response that has it, since any of them may be the last.
    fn bytes(&self) -> u64 {
        (self.json.len() + self.items().map(|item| item.bytes()).sum::<usize>()) as u64
    }
}

struct Entry {
    owner: Scope,
    bytes: u64,
    response: Arc<StoredResponse>,
}

pub(super) struct ResponseStore {
    budget: u64,
    /// The one that was used last is at the back.
    entries: Mutex<VecDeque<Entry>>,
}

impl ResponseStore {
    pub(super) fn new(budget: u64) -> Self {
        Self { budget, entries: Mutex::default() }
    }

    pub(super) fn is_on(&self) -> bool {
        self.budget > 0
    }

    /// Gives false if the response alone is beyond the budget.
    pub(super) fn put(&self, caller: Caller, response: StoredResponse) -> bool {
        let bytes = response.bytes();
        if bytes > self.budget {
            return false;
        }
        let mut entries = self.lock();
        entries.push_back(Entry { owner: caller.scope(), bytes, response: response.into() });
        let mut held: u64 = entries.iter().map(|entry| entry.bytes).sum();
        while held > self.budget || entries.len() > MOST_RESPONSES {
            held -= entries.pop_front().map_or(0, |oldest| oldest.bytes);
        }
        true
    }

    pub(super) fn get(&self, caller: Caller, id: &str) -> Option<Arc<StoredResponse>> {
        let mut entries = self.lock();
        let entry = take(&mut entries, caller, id)?;
        let response = entry.response.clone();
        entries.push_back(entry);
        Some(response)
    }

    /// Gives whether there was such a response.
    pub(super) fn delete(&self, caller: Caller, id: &str) -> bool {
        take(&mut self.lock(), caller, id).is_some()
    }

    /// Those of the caller's items that have one of these ids.
    pub(super) fn items(&self, caller: Caller, ids: &HashSet<&str>) -> HashMap<String, Arc<Item>> {
        let entries = self.lock();
        let own = entries.iter().filter(|entry| !ids.is_empty() && entry.owner == caller.scope());
        let found =
            own.flat_map(|entry| entry.response.items()).filter(|item| ids.contains(item.id.as_str()));
        found.map(|item| (item.id.clone(), item.clone())).collect()
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Entry>> {
        self.entries.lock().expect("nothing panics while it holds the lock")
    }
}

fn take(entries: &mut VecDeque<Entry>, caller: Caller, id: &str) -> Option<Entry> {
    entries
        .remove(entries.iter().rposition(|entry| entry.response.id == id && entry.owner == caller.scope())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_response_that_was_used_longest_ago_makes_room_and_one_beyond_the_budget_displaces_none() {
        let (store, caller) = (ResponseStore::new(250), Caller::default());
        let put = |id: &str, bytes| {
            store.put(
                caller,
                StoredResponse { id: id.into(), json: " ".repeat(bytes), input: vec![], output: vec![] },
            )
        };
        assert!(put("a", 100) && put("b", 100) && store.get(caller, "a").is_some());
        assert!(put("c", 100) && !put("d", 251));
        assert_eq!(
            ["a", "b", "c", "d"].map(|id| store.get(caller, id).is_some()),
            [true, false, true, false]
        );
    }
}
