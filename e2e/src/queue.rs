//! The order in which tests use the one cluster. Every test has a thread and queues here, so that none idles a worker.

use std::fs::File;
use std::sync::{Condvar, Mutex};

use crate::setting;

/// Tests mostly wait for pods, but more than this at once only starve each other on two cores.
const MOST_AT_ONCE: usize = 6;

/// In the order that they are served. Shared tests keep the cores busy, so they go last, when the parts of `tests/run`
/// that run beside these have ended.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Need {
    Exclusive,
    /// Alone, and with values of its own, so that it does not mind finding another test's.
    Upgraded,
    Shared,
}

struct Queue {
    waiting: Vec<Need>,
    running: Vec<Need>,
    /// Present while the install has the values of a test that has ended.
    handed_over: Option<File>,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { waiting: Vec::new(), running: Vec::new(), handed_over: None });
static MOVED: Condvar = Condvar::new();

impl Queue {
    fn admits(&self, need: Need) -> bool {
        if self.handed_over.is_some() {
            return need == Need::Upgraded && self.running.is_empty();
        }
        let has_room = match need {
            Need::Exclusive | Need::Upgraded => self.running.is_empty(),
            Need::Shared => self.running.len() < MOST_AT_ONCE && self.running.iter().all(|other| *other == need),
        };
        has_room && self.waiting.iter().all(|other| *other >= need)
    }
}

fn remove_one(needs: &mut Vec<Need>, need: Need) {
    let index = needs.iter().position(|other| *other == need).unwrap();
    needs.swap_remove(index);
}

pub struct Permit {
    need: Need,
    /// Keeps out other runs of the tests, and deploys.
    lock: Option<File>,
}

impl Permit {
    /// Blocks until the test may start.
    pub fn take(need: Need) -> Self {
        let path = format!("{}.tests.lock", setting("AGENTWS_E2E_VALUES"));
        let mut queue = QUEUE.lock().unwrap();
        queue.waiting.push(need);
        let mut queue = MOVED.wait_while(queue, |queue| !queue.admits(need)).unwrap();
        remove_one(&mut queue.waiting, need);
        queue.running.push(need);
        let lock = queue.handed_over.take();
        drop(queue);

        let mut permit = Self { need, lock };
        if permit.lock.is_none() {
            let file = File::create(path).unwrap();
            match need {
                Need::Shared => file.lock_shared().unwrap(),
                Need::Exclusive | Need::Upgraded => file.lock().unwrap(),
            }
            permit.lock = Some(file);
        }
        permit
    }

    pub fn is_alone(&self) -> bool {
        self.need != Need::Shared
    }

    /// Leaves the install as it is to a test that will upgrade it anyway. False if none is waiting.
    pub fn hand_over(&mut self) -> bool {
        let mut queue = QUEUE.lock().unwrap();
        let is_awaited = queue.waiting.contains(&Need::Upgraded);
        if is_awaited {
            queue.handed_over = self.lock.take();
        }
        is_awaited
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.lock = None;
        remove_one(&mut QUEUE.lock().unwrap().running, self.need);
        MOVED.notify_all();
    }
}
