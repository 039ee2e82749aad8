//! Bounds what evaluation costs, which the `cel` crate does not.
//!
//! Each operand in an expression's tree is wrapped in a call that charges its size and passes it on.
//! The crate's functions are plain pointers, so the account is the evaluating thread's.

use std::cell::Cell;
use std::time::{Duration, Instant};

use cel::common::ast::{CallExpr, EntryExpr, Expr, operators};
use cel::common::types::{CelBytes, CelList, CelMap, CelOptional, CelString, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, IdedExpr};

/// What all of one webhook's conditions may cost. A unit is a value, or this many bytes of text.
const BUDGET: usize = 1_000_000;
const UNIT_BYTES: usize = 16;

/// For what size does not measure, such as compiling a pattern.
const LONGEST: Duration = Duration::from_secs(2);

/// How deep a tree may be, with its macros expanded. Evaluation takes stack for each level.
const DEEPEST: usize = 40;

/// Methods whose time or result grows with the product of their target and an argument.
const MULTIPLYING: [&str; 6] = ["indexOf", "lastIndexOf", "join", "matches", "replace", "split"];

const OPERAND: &str = "@operand";
const FACTOR: &str = "@factor";
const MULTIPLIED: &str = "@multiplied";

const SPENT: &str = "it costs too much";

#[derive(Clone, Copy)]
struct Account {
    units: usize,
    deadline: Instant,
    /// The bytes in the largest argument of a multiplying method so far.
    factor: usize,
}

thread_local! {
    /// Nothing, once it is overdrawn.
    static ACCOUNT: Cell<Option<Account>> = const { Cell::new(None) };
}

type Passed<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub(super) fn declare(environment: &mut Env) -> Result<(), DeclarationError> {
    environment.add_overload(OPERAND, OPERAND, vec![DYN_TYPE], operand)?;
    environment.add_overload(FACTOR, FACTOR, vec![DYN_TYPE], factor)?;
    environment.add_overload(MULTIPLIED, MULTIPLIED, vec![DYN_TYPE], multiplied)
}

/// Gives this thread a full account.
pub(super) fn start() {
    let deadline = Instant::now() + LONGEST;
    ACCOUNT.set(Some(Account { units: BUDGET, deadline, factor: UNIT_BYTES }));
}

pub(super) fn check() -> Result<(), &'static str> {
    ACCOUNT.get().map(drop).ok_or(SPENT)
}

/// Takes `units` from this thread's account.
pub(super) fn spend(units: usize) -> Result<(), ExecutionError> {
    let account = ACCOUNT.get().filter(|account| Instant::now() < account.deadline);
    ACCOUNT.set(account.and_then(|it| Some(Account { units: it.units.checked_sub(units)?, ..it })));
    check().map_err(|spent| ExecutionError::function_error(OPERAND, spent))
}

fn operand<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Passed<'b, 'v> {
    pass(arguments, |size, _| size)
}

fn factor<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Passed<'b, 'v> {
    pass(arguments, |size, account| {
        let factor = account.factor.max(size.saturating_mul(UNIT_BYTES));
        ACCOUNT.set(Some(Account { factor, ..account }));
        size
    })
}

/// The crate evaluates a method's arguments before its target.
fn multiplied<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Passed<'b, 'v> {
    pass(arguments, |size, account| size.saturating_mul(account.factor))
}

fn pass<'b, 'v>(
    mut arguments: Vec<CowVal<'b, 'v>>,
    price: impl Fn(usize, Account) -> usize,
) -> Passed<'b, 'v> {
    let value = arguments.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    spend(ACCOUNT.get().map_or(0, |account| price(size(value.as_ref()), account)))?;
    Ok(value)
}

fn size(value: &dyn Val) -> usize {
    1 + if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().len() / UNIT_BYTES
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        bytes.inner().len() / UNIT_BYTES
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| size(&**item)).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, item)| size(key.inner()) + size(&**item)).sum()
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::inner).map_or(0, size)
    }
}

/// Puts the meter into a tree. Gives the names of the variables that its macros bind.
pub(super) fn install(tree: &mut IdedExpr) -> Result<Vec<String>, &'static str> {
    let mut bound = Vec::new();
    visit(tree, 0, &mut bound).map(|()| bound)
}

fn visit(node: &mut IdedExpr, depth: usize, bound: &mut Vec<String>) -> Result<(), &'static str> {
    if depth > DEEPEST {
        return Err("nests too deeply");
    }
    let children: Vec<(&mut IdedExpr, Option<&str>)> = match &mut node.expr {
        Expr::Ident(_) | Expr::Literal(_) => Vec::new(),
        Expr::Struct(_) | Expr::Unspecified => return Err("makes a message"),
        Expr::Select(select) => vec![(&mut select.operand, None)],
        Expr::Call(call) => operands(call),
        Expr::List(list) => list.elements.iter_mut().map(|it| (it, Some(OPERAND))).collect(),
        Expr::Map(map) => {
            let sides = map.entries.iter_mut().flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            });
            sides.map(|side| (side, Some(OPERAND))).collect()
        }
        Expr::Comprehension(fold) => {
            bound.extend([fold.iter_var.clone(), fold.accu_var.clone()]);
            vec![
                (&mut fold.iter_range, Some(OPERAND)),
                (&mut fold.accu_init, Some(OPERAND)),
                (&mut fold.loop_cond, None),
                (&mut fold.loop_step, None),
                (&mut fold.result, None),
            ]
        }
    };
    for (child, meter) in children {
        visit(child, depth + 1, bound)?;
        if let Some(meter) = meter {
            let call = CallExpr { func_name: meter.to_owned(), ..CallExpr::default() };
            child.expr = Expr::Call(CallExpr { args: vec![std::mem::take(child)], ..call });
        }
    }
    Ok(())
}

fn operands(call: &mut CallExpr) -> Vec<(&mut IdedExpr, Option<&'static str>)> {
    if call.func_name == "matches" && call.target.is_none() && call.args.len() == 2 {
        call.target = Some(Box::new(call.args.remove(0)));
    }
    let is_multiplying = MULTIPLYING.contains(&&*call.func_name);
    let only_chooses = call.func_name == operators::CONDITIONAL;
    let meter = move |operand: &IdedExpr, role| match &operand.expr {
        _ if is_multiplying => Some(role),
        // The crate knows macros and namespaces by their shapes. A list's items are metered.
        Expr::Ident(name) if name.starts_with('@') || name == "optional" => None,
        Expr::List(_) => None,
        _ => (!only_chooses).then_some(OPERAND),
    };
    let target = call.target.as_deref_mut().map(|target| (target, MULTIPLIED));
    let all = target.into_iter().chain(call.args.iter_mut().map(|argument| (argument, FACTOR)));
    all.map(|(operand, role)| {
        let meter = meter(operand, role);
        (operand, meter)
    })
    .collect()
}
