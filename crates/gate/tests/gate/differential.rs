//! Random operations get the same answers from etcd, and from the gate on either store.
//!
//! `BULKHEAD_SEEDS=FIRST..END` plays other sequences than the few that are always played.

mod dice;

use std::env;
use std::fmt::Debug;

use store::etcd::proto::*;
use testkit::etcd::{Etcd, Options};
use testkit::{isolation, need};

use self::dice::Dice;
use crate::fixture::{Site, User, config, connection, deleting, watching};

const OPERATIONS: usize = 300;
/// After every key that the dice choose.
const LAST_KEY: &[u8] = b"\xff\xff\xff";

/// etcd itself, and then the gates.
struct Trio([User; 3]);

impl Trio {
    #[track_caller]
    fn agree<T: PartialEq + Debug>(&self, what: &dyn Debug, ask: impl Fn(&User) -> T) -> T {
        let [expected, embedded, in_front] = self.0.each_ref().map(ask);
        assert_eq!(embedded, expected, "on the embedded store: {what:?}");
        assert_eq!(in_front, expected, "in front of etcd: {what:?}");
        expected
    }

    /// `blur` takes out of an answer what may differ.
    #[track_caller]
    fn call<C: Call<Response: PartialEq + Debug> + Debug>(
        &self,
        request: C,
        blur: impl Fn(&mut C::Response),
    ) {
        let _ = self.agree(&request, |user| {
            let mut answer = user.call(request.clone());
            answer.iter_mut().for_each(&blur);
            answer
        });
    }

    fn revision(&self) -> i64 {
        self.agree(&"the revision", |user| user.ok(RangeRequest::key("a")).header.unwrap().revision)
    }

    /// Brings all to one revision with no history, since an election has taken one in etcd.
    fn level(&self) {
        for user in &self.0 {
            while user.put("level", "") < 4 {}
            user.ok(deleting("level"));
            user.ok(CompactionRequest { revision: user.put("a", "first"), physical: true });
        }
    }

    fn step(&self, dice: &mut Dice) {
        macro_rules! call {
            ($request:expr) => {
                self.call($request, |it| anonymous(&mut it.header))
            };
        }
        let (id, number) = (dice.lease(), dice.below(100));
        match number {
            0..25 => call!(dice.range()),
            25..48 => call!(dice.put()),
            48..54 => call!(dice.delete(false)),
            54..84 => call!(dice.txn(2)),
            84..86 => call!(CompactionRequest { revision: dice.revision(), physical: true }),
            86..91 => call!(LeaseGrantRequest { id, ttl: 3600 }),
            91..93 => call!(LeaseRevokeRequest { id }),
            93..97 => self.call(LeaseTimeToLiveRequest { id, keys: number > 93 }, |it| {
                anonymous(&mut it.header);
                it.ttl = it.ttl.min(1);
                it.keys.sort();
            }),
            97 => self.call(LeaseLeasesRequest {}, |it| {
                anonymous(&mut it.header);
                // The gate that does the upkeep has a lease too.
                it.leases.retain(|lease| lease.id < 100);
                it.leases.sort_by_key(|lease| lease.id);
            }),
            _ => self.replay(&dice.watch()),
        }
        dice.newest = self.revision();
    }

    /// Watches from the past, up to a put and a deletion that no filter can both hide.
    fn replay(&self, create: &WatchCreateRequest) {
        self.agree(create, |user| {
            let end = user.put(LAST_KEY, "");
            user.ok(DeleteRangeRequest { key: LAST_KEY.into(), ..Default::default() });
            let (mut stream, created) = user.watch(create.clone());
            let (mut events, mut compacted) = (Vec::<Event>::new(), 0);
            let is_last = |event: &Event| event.kv.as_ref().unwrap().mod_revision >= end;
            while compacted == 0 && !events.iter().any(is_last) {
                let response = stream.next().unwrap();
                events.extend(response.events);
                compacted = response.compact_revision;
            }
            events.retain(|event| !is_last(event));
            (created.watch_id, created.header.unwrap().revision, events, compacted)
        });
    }

    fn administer(&self, dice: &mut Dice) {
        macro_rules! call {
            ($request:expr) => {
                self.call($request, |it| it.header = None)
            };
        }
        let (name, role, perm) = (dice.name(), dice.name(), dice.permission());
        let (password, Permission { key, range_end, .. }) = ("secret".to_owned(), perm.clone());
        match dice.below(17) {
            0 | 1 => call!(AuthUserAddRequest { name, password, ..Default::default() }),
            2 => call!(AuthUserDeleteRequest { name }),
            3 => call!(AuthUserGetRequest { name }),
            4 => call!(AuthUserListRequest {}),
            5 => call!(AuthUserChangePasswordRequest { name, password, ..Default::default() }),
            6 | 7 => call!(AuthUserGrantRoleRequest { user: name, role }),
            8 => call!(AuthUserRevokeRoleRequest { name, role }),
            9 | 10 => call!(AuthRoleAddRequest { name }),
            11 => call!(AuthRoleDeleteRequest { role }),
            12 => call!(AuthRoleGetRequest { role }),
            13 => call!(AuthRoleListRequest {}),
            14 | 15 => call!(AuthRoleGrantPermissionRequest { name, perm: Some(perm) }),
            _ => call!(AuthRoleRevokePermissionRequest { role, key, range_end }),
        }
    }
}

fn anonymous(header: &mut Option<ResponseHeader>) {
    *header =
        header.take().map(|it| ResponseHeader { revision: it.revision, ..Default::default() });
}

#[test]
fn random_operations_get_the_answers_that_etcd_gives() {
    need!(isolation::enter());
    let etcd = need!(Etcd::start(Options::default()));
    let in_front = need!(Site::in_front(config, Options::default()));
    let embedded = Site::embedded(config(), u64::MAX);
    let direct = embedded.connect(&connection(etcd.endpoints(), None));
    let trio = Trio([direct, embedded.user(None), in_front.user(None)]);
    trio.level();

    let seeds = env::var("BULKHEAD_SEEDS").unwrap_or_else(|_| "0..2".into());
    let (first, end) = seeds.split_once("..").expect("BULKHEAD_SEEDS is FIRST..END");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        let mut dice = Dice::new(seed, trio.revision());
        (0..OPERATIONS).for_each(|_| trio.step(&mut dice));
        trio.replay(&WatchCreateRequest { start_revision: dice.newest, ..watching("") });
    }

    // Last, since these take revisions in the gate and none in etcd.
    let mut dice = Dice::new(first.parse().unwrap(), 0);
    (0..150).for_each(|_| trio.administer(&mut dice));
    trio.call(AuthEnableRequest {}, |_| {});
    trio.call(AuthenticateRequest { name: "ann".into(), password: "secret".into() }, |_| {});
    trio.call(PutRequest::new("a", vec![0; 1600 << 10]), |_| {});
    trio.call(LeaseGrantRequest { id: 9, ttl: i64::MAX }, |_| {});
    trio.call(LeaseGrantRequest { id: 9, ttl: -1 }, |it| it.header = None);
    let compare = Compare::new("a", CompareResult::Equal, Operand::Version(0));
    trio.call(TxnRequest { compare: vec![compare; 129], ..Default::default() }, |_| {});
}
