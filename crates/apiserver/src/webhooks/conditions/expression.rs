//! One CEL expression, in the part of Kubernetes' dialect that is served.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};
use std::thread;

use cel::{Context, Env, IdedExpr};

use super::{authorizer, meter};

const LONGEST: usize = 16 << 10;
const DEEPEST: u16 = 32;

/// Parsing and evaluation take much stack for each level, and a worker has little.
const STACK: usize = 16 << 20;

/// The functions that may be called, apart from operators and the authorizer's. Each costs no more
/// than its operands' sizes, or is known to the [`meter`].
const FUNCTIONS: &str = "bool bytes charAt contains double dyn endsWith hasValue indexOf int join \
    lastIndexOf lowerAscii matches none of ofNonZeroValue or orValue replace size split startsWith \
    string substring trim type uint upperAscii value";

/// The variables, and the other names that an expression can begin with.
const NAMES: &str = "object oldObject request authorizer \
    bool bytes double int list map null_type optional optional_type string type uint";

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    cel::extensions::strings(&mut environment).expect("the extension is added once");
    meter::declare(&mut environment).expect("no function's name starts with @");
    Arc::new(environment)
});

pub(super) struct Expression {
    metered: IdedExpr,
    variables: Vec<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Fault {
    /// No server would take it.
    #[error("it does not compile: {0}")]
    Invalid(String),
    /// Stock Kubernetes may.
    #[error("Bulkhead cannot evaluate it, since it {0}")]
    Unserved(String),
}

pub(super) fn context() -> Context<'static, 'static> {
    Context::with_env(Arc::clone(&ENVIRONMENT))
}

impl Expression {
    pub(super) fn compile(source: &str) -> Result<Self, Fault> {
        if source.len() > LONGEST {
            return Err(Fault::Unserved(format!("is longer than {LONGEST} bytes")));
        }
        with_room(|| Self::build(source))
            .unwrap_or_else(|| Err(Fault::Unserved("stops the parser".to_owned())))
    }

    fn build(source: &str) -> Result<Self, Fault> {
        let mut tree = parse(source)?;
        let references = tree.references();
        let is_served = |name: &&str| {
            let is_operator = !name.starts_with(|first: char| first.is_ascii_alphabetic());
            is_operator
                || FUNCTIONS.split(' ').any(|served| served == *name)
                || authorizer::has_function(name)
        };
        if let Some(name) = references.functions().into_iter().find(|name| !is_served(name)) {
            return Err(Fault::Unserved(format!("calls {name}()")));
        }
        let variables = Vec::from_iter(references.variables().into_iter().map(str::to_owned));
        let bound = meter::install(&mut tree).map_err(|why| Fault::Unserved(why.to_owned()))?;
        let is_known = |name: &&String| {
            bound.contains(name) || NAMES.split(' ').any(|known| known == name.as_str())
        };
        match variables.iter().find(|name| !is_known(name)) {
            Some(name) => Err(Fault::Invalid(format!("there is no variable {name:?}"))),
            None => Ok(Self { metered: tree, variables }),
        }
    }

    pub(super) fn refers_to(&self, variable: &str) -> bool {
        self.variables.iter().any(|own| own == variable)
    }

    /// Evaluates it on what is left of this thread's [`meter`].
    pub(super) fn holds(&self, context: &Context) -> Result<bool, String> {
        let outcome = catch_unwind(AssertUnwindSafe(|| context.resolve(&self.metered)));
        // `||` and `exists` pass over errors, and so could answer from a part of the work.
        meter::check()?;
        match outcome {
            Ok(Ok(cel::Value::Bool(holds))) => Ok(holds),
            Ok(Ok(other)) => Err(format!("it gives a {}, not a bool", other.type_of())),
            Ok(Err(cel::ExecutionError::NoSuchKey(key))) => Err(format!("no such key: {key}")),
            // The other errors quote values, which the caller may have no right to read.
            Ok(Err(_)) | Err(_) => Err("an operation in it does not fit its operands".to_owned()),
        }
    }
}

fn parse(source: &str) -> Result<IdedExpr, Fault> {
    let parser = ENVIRONMENT.parser().max_recursion_depth(DEEPEST);
    parser.parse(source).map_err(|failure| match failure.errors.first() {
        Some(error) if error.msg.to_lowercase().contains("recursion") => {
            Fault::Unserved("nests too deeply".to_owned())
        }
        Some(error) => Fault::Invalid(format!("{}:{}: {}", error.pos.0, error.pos.1, error.msg)),
        None => Fault::Invalid("it is not CEL".to_owned()),
    })
}

/// Does `work` on a thread with a large stack. Gives nothing if it panics, or no thread starts.
pub(super) fn with_room<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    thread::scope(|scope| {
        thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work).ok()?.join().ok()
    })
}
