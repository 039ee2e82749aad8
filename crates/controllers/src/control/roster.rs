//! Watches that come and go, as a controller finds that it needs them.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Poll;

use futures::StreamExt;
use futures::channel::mpsc;
use futures::stream::{self, AbortHandle, BoxStream, SelectAll};

/// Which watches a controller wants open. The default one opens nothing.
pub(crate) struct Roster<Id> {
    wanted: BTreeSet<Id>,
    changes: mpsc::UnboundedSender<BTreeSet<Id>>,
}

impl<Id> Default for Roster<Id> {
    fn default() -> Self {
        Self { wanted: BTreeSet::new(), changes: mpsc::unbounded().0 }
    }
}

impl<Id: Clone + Ord + Send + 'static> Roster<Id> {
    /// An empty roster, and the news of the watches that `open` starts for it. A watch that has
    /// been taken off says no more, and one that is put back begins with a new list.
    pub(crate) fn new<T: 'static>(
        open: impl Fn(&Id) -> BoxStream<'static, T> + Send + 'static,
    ) -> (Self, BoxStream<'static, (Id, T)>) {
        let (changes, mut changed) = mpsc::unbounded::<BTreeSet<Id>>();
        let (mut watches, mut handles) = (SelectAll::new(), BTreeMap::<Id, AbortHandle>::new());
        let news = stream::poll_fn(move |context| {
            while let Poll::Ready(Some(wanted)) = changed.poll_next_unpin(context) {
                let unwanted = handles.extract_if(.., |id, _| !wanted.contains(id));
                unwanted.for_each(|(_, handle)| handle.abort());
                for id in wanted {
                    handles.entry(id.clone()).or_insert_with(|| {
                        let (watch, handle) = stream::abortable(open(&id));
                        watches.push(watch.map(move |news| (id.clone(), news)).boxed());
                        handle
                    });
                }
            }
            match watches.poll_next_unpin(context) {
                // Having no watches is not the end.
                Poll::Ready(None) => Poll::Pending,
                news => news,
            }
        });
        (Self { wanted: BTreeSet::new(), changes }, news.boxed())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Id> {
        self.wanted.iter()
    }

    pub(crate) fn set(&mut self, wanted: BTreeSet<Id>) {
        if wanted != self.wanted {
            _ = self.changes.unbounded_send(wanted.clone());
            self.wanted = wanted;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_watch_speaks_only_while_it_is_wanted_and_starts_over_when_it_returns() {
        let (mut roster, mut news) = Roster::new(|_: &char| stream::iter(0..).boxed());
        let mut next_with = |wanted: &str| {
            roster.set(wanted.chars().collect());
            news.next().now_or_never().map(Option::unwrap)
        };
        let heard = ["", "a", "a", "b", "", "a"].map(&mut next_with);
        assert_eq!(
            heard,
            [None, Some(('a', 0)), Some(('a', 1)), Some(('b', 0)), None, Some(('a', 0))]
        );
    }
}
