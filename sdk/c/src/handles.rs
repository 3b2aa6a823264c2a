//! The services and requests that C holds, by number. No lock is held while one is waited for.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use snapserve::{Answered, Ending};

use crate::{instance::Instance, mailbox::Mailbox};

static HANDLES: Mutex<Handles> =
    Mutex::new(Handles { last: 0, services: BTreeMap::new(), requests: BTreeMap::new() });

struct Handles {
    last: u64,
    services: BTreeMap<u64, Instance>,
    requests: BTreeMap<u64, Request>,
}

struct Request {
    mailbox: Arc<Mailbox>,
    is_awaited: bool,
}

impl Handles {
    fn next(&mut self) -> u64 {
        self.last += 1;
        self.last
    }

    fn add_request(&mut self, mailbox: Arc<Mailbox>) -> u64 {
        let handle = self.next();
        self.requests.insert(handle, Request { mailbox, is_awaited: false });
        handle
    }
}

/// A panic under the lock leaves the maps whole.
fn handles() -> MutexGuard<'static, Handles> {
    HANDLES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn open(settings: &str) -> Result<u64, Ending> {
    let instance = Instance::open(settings)?;
    let mut handles = handles();
    let handle = handles.next();
    handles.services.insert(handle, instance);
    Ok(handle)
}

pub(crate) fn close(service: u64) {
    let instance = handles().services.remove(&service);
    if let Some(instance) = instance {
        instance.close();
    }
}

pub(crate) fn request(service: u64, method: &str, path: &str, body: &[u8]) -> Result<u64, Ending> {
    let body = body.to_vec();
    let mut handles = handles();
    let instance =
        handles.services.get(&service).ok_or_else(|| Ending::refused("the service is not open"))?;
    let mailbox = instance.request(method, path, body);
    Ok(handles.add_request(mailbox))
}

/// A request that has ended before it began.
pub(crate) fn failed_request(ending: Ending) -> u64 {
    let mailbox = Arc::new(Mailbox::default());
    mailbox.put(Answered::End(ending));
    handles().add_request(mailbox)
}

pub(crate) fn wait(request: u64, mut on_event: impl FnMut(&str)) -> Result<Ending, Ending> {
    let mailbox = match handles().requests.get_mut(&request) {
        Some(Request { mailbox, is_awaited: is_awaited @ false }) => {
            *is_awaited = true;
            mailbox.clone()
        }
        _ => return Err(Ending::refused("there is no such request, or it has been waited for")),
    };
    loop {
        match mailbox.take() {
            Answered::Event(event) => on_event(event.get()),
            Answered::End(ending) => {
                handles().requests.remove(&request);
                return Ok(ending);
            }
        }
    }
}

pub(crate) fn cancel(request: u64) {
    if let Some(request) = handles().requests.get(&request) {
        request.mailbox.cancel();
    }
}
