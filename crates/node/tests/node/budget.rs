use node::pod::Pod;
use node::sources::budget::{Allowance, Budget, Sizes};
use node::sources::{Contents, Key};
use node::volumes::projection::secret_sizes;
use serde_json::json;

use crate::fixtures::{data, pod};

const PAGE: usize = 4096;

/// The Secrets `a` and `b`, of so many pages. With none, one does not exist.
fn secrets(pages: [usize; 2]) -> Contents {
    let reading =
        |pages| if pages == 0 { Ok(None) } else { data(&[("key", &vec![0; pages * PAGE])]) };
    Contents(["a", "b"].map(Key::secret).into_iter().zip(pages.map(reading)).collect())
}

/// Whether all of `pages` fit, and what the pod then gets.
fn offer(allowance: &mut Allowance, pages: [usize; 2], given: &Contents) -> (bool, Contents) {
    let mut sources = secrets(pages);
    (allowance.fit(&Pod::default(), &mut sources, given).is_none(), sources)
}

#[test]
fn a_secret_counts_for_each_file_that_is_made_of_it_and_once_if_none_is() {
    let items = ["one", "two"].map(|path| json!({"key": "key", "path": path}));
    let volumes = json!([
        {"name": "whole", "secret": {"secretName": "a"}},
        {"name": "parts", "projected": {"sources": [{"secret": {"name": "a", "items": items}}]}},
    ]);
    let sizes = secret_sizes(&pod(json!({"volumes": volumes})), &secrets([2, 5]));
    assert_eq!(Vec::from_iter(sizes.into_values()), [6 * 4096, 5 * 4096]);
}

#[test]
fn a_secret_that_outgrows_the_budget_keeps_its_value_until_there_is_room() {
    let budget = Budget::new(10 * 4096);
    let [mut ours, mut theirs] = [(); 2].map(|()| Allowance::new(&budget, Sizes::new()));
    assert!(offer(&mut theirs, [4, 0], &Contents::default()).0);
    let (_, given) = offer(&mut ours, [2, 2], &Contents::default());
    assert_eq!(offer(&mut ours, [5, 3], &given), (false, secrets([2, 3])));
    drop(theirs);
    assert_eq!(offer(&mut ours, [5, 3], &given), (true, secrets([5, 3])));
}

#[test]
fn a_deleted_secret_takes_its_room_until_its_files_are_gone() {
    let mut allowance = Allowance::new(&Budget::new(10 * 4096), Sizes::new());
    let (_, given) = offer(&mut allowance, [9, 1], &Contents::default());
    let (fits, given) = offer(&mut allowance, [0, 9], &given);
    assert!(!fits);
    allowance.settle(&Pod::default(), &given);
    assert!(offer(&mut allowance, [0, 9], &given).0);
}

#[test]
fn what_an_earlier_agent_granted_stands_even_in_a_smaller_budget() {
    let mut allowance = Allowance::new(&Budget::new(0), [("a".into(), 8192)].into());
    assert!(offer(&mut allowance, [2, 0], &Contents::default()).0);
    let (fits, given) = offer(&mut allowance, [3, 0], &Contents::default());
    assert!(!fits && given.0[&Key::secret("a")].is_err());
}
