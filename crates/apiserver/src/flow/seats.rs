//! A semaphore whose waiters take fair turns.

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::fair::Fair;

/// Among the waiters of one party.
#[derive(Clone, Copy)]
pub(super) enum Order {
    OldestFirst,
    NewestFirst,
}

pub(super) struct Seats {
    order: Order,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    free: usize,
    queue: Fair<oneshot::Sender<()>>,
    waiting: usize,
    arrivals: u64,
}

/// A seat, or a place in the queue for one. Dropping it gives up either.
pub(crate) struct Seat<'a> {
    seats: &'a Seats,
    place: Option<([u64; 3], u64)>,
}

impl Seats {
    pub(super) fn new(count: usize, order: Order) -> Self {
        Self { order, state: Mutex::new(State { free: count, ..State::default() }) }
    }

    pub(super) async fn take(&self, path: [u64; 3]) -> Seat<'_> {
        let (seat, called) = {
            let mut state = self.state.lock();
            if state.free > 0 {
                state.free -= 1;
                return Seat { seats: self, place: None };
            }
            state.arrivals += 1;
            state.waiting += 1;
            let rank = match self.order {
                Order::OldestFirst => state.arrivals,
                Order::NewestFirst => !state.arrivals,
            };
            let (call, called) = oneshot::channel();
            state.queue.push(&path, rank, call);
            (Seat { seats: self, place: Some((path, rank)) }, called)
        };
        let _ = called.await;
        seat
    }

    pub(super) fn waiting(&self) -> usize {
        self.state.lock().waiting
    }
}

impl Seat<'_> {
    /// Sends the task to the back of the runtime's queue, unless it has just come from there.
    ///
    /// Work that never waits would otherwise hold a seat for no time that another task can see. The
    /// runtime's own queue would be the only one, and an administrator would stand at its end.
    pub(crate) async fn settle(&self) {
        if self.place.is_none() {
            tokio::task::yield_now().await;
        }
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut state = self.seats.state.lock();
        let own = self.place.and_then(|(path, rank)| state.queue.remove(&path, rank));
        // Whoever has left the queue has a seat, and passes it on.
        let Some(call) = own.or_else(|| state.queue.pop()) else {
            state.free += 1;
            return;
        };
        state.waiting -= 1;
        drop(state);
        let _ = call.send(());
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_seat_goes_to_the_next_waiter_and_is_not_lost_with_one_who_gives_up() {
        for (order, expected) in [(Order::OldestFirst, 1), (Order::NewestFirst, 2)] {
            let seats = Seats::new(1, order);
            let first = seats.take([0; 3]).now_or_never().unwrap();
            let mut waiters: Vec<_> = (0..4).map(|_| Box::pin(seats.take([0; 3]))).collect();
            assert!(waiters.iter_mut().all(|waiter| waiter.now_or_never().is_none()));
            drop(first);
            // One of these two has been called, and has not heard it yet.
            drop((waiters.remove(3), waiters.remove(0)));
            assert_eq!(seats.waiting(), 1);
            let seated: Vec<_> = waiters.iter_mut().map(|it| it.now_or_never()).collect();
            assert_eq!(
                seated.iter().map(Option::is_some).collect::<Vec<_>>(),
                [expected == 1, expected == 2]
            );
            drop((waiters, seated));
            let again = [(); 2].map(|()| seats.take([0; 3]).now_or_never());
            assert!(matches!(again, [Some(_), None]));
            assert_eq!(seats.waiting(), 0);
        }
    }
}
