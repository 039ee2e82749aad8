//! The command of a container, from the spec and the image's defaults.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use libc::c_int;

use super::Request;
use super::user::User;
use crate::host::root::Root;
use crate::{Error, ExecSpec, Result, Step};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// From signal 1 upwards.
const SIGNALS: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM \
    STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
const FIRST_REAL_TIME_SIGNAL: c_int = 34;
pub(super) const LAST_SIGNAL: c_int = 64;

#[derive(Clone)]
pub(super) struct Process {
    pub(super) program: String,
    /// What to call `program` in an error. It holds no secret.
    pub(super) program_label: String,
    pub(super) arguments: Vec<String>,
    pub(super) environment: BTreeMap<String, String>,
    pub(super) working_dir: PathBuf,
    pub(super) user: User,
    pub(super) stop_signal: c_int,
}

impl Process {
    /// Also makes the working directory, if the image lacks it.
    pub(super) fn resolve(request: &Request, root: &Root) -> Result<Self> {
        let (spec, image) = (&request.spec, request.defaults.clone());
        let words = match (spec.command.clone(), spec.args.clone()) {
            (command, args) if !command.is_empty() => [command, args],
            (_, args) if !args.is_empty() => [image.entrypoint.unwrap_or_default(), args],
            _ => [image.entrypoint.unwrap_or_default(), image.cmd.unwrap_or_default()],
        };
        let mut words = words.into_iter().flatten();
        let program = words.next().ok_or_else(|| {
            Error::InvalidSpec("the image has no command: give the container one".to_owned())
        })?;

        let program_label = match &spec.first_word_as_written {
            _ if spec.command.first().or(spec.args.first()) != Some(&program) => quoted(&program),
            Some(written) => quoted(written),
            None => "its command".to_owned(),
        };

        let passwd = root.text("/etc/passwd").step("read the image's /etc/passwd")?;
        let group = root.text("/etc/group").step("read the image's /etc/group")?;
        let user = User::resolve(&spec.security, &image.user.unwrap_or_default(), &passwd, &group)?;
        if request.ids.is_some() && !user.fits_a_range() {
            let reason = "in a pod with its own users, user and group ids must be below 65536";
            return Err(Error::InvalidSpec(reason.to_owned()));
        }

        let system = rustix::system::uname();
        let hostname = match request.sandbox.hostname.as_str() {
            "" => system.nodename().to_string_lossy(),
            own => own.into(),
        };
        let environment = [("PATH", DEFAULT_PATH), ("HOME", &user.home), ("HOSTNAME", &hostname)]
            .into_iter()
            .chain(spec.console.terminal.then_some(("TERM", "xterm")))
            .chain(image.env.iter().flatten().filter_map(|pair| pair.split_once('=')))
            .chain(spec.env.iter().map(|variable| (&*variable.name, &*variable.value)))
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();

        let working_dir = spec.working_dir.clone().or(image.working_dir.map(PathBuf::from));
        let working_dir = Path::new("/").join(working_dir.unwrap_or_default());
        root.make_folder(&working_dir)
            .step(format!("make the working directory {working_dir:?}"))?;

        let stop = image.stop_signal.filter(|name| !name.is_empty()).unwrap_or("TERM".into());
        let stop_signal = signal(&stop).ok_or_else(|| {
            Error::InvalidSpec(format!("the image's stop signal {stop:?} is not a signal"))
        })?;
        Ok(Self {
            program,
            program_label,
            arguments: words.collect(),
            environment,
            working_dir,
            user,
            stop_signal,
        })
    }

    /// A process like this one, but for its command.
    pub(super) fn running(&self, spec: &ExecSpec) -> Result<Self> {
        let (program, arguments) = (spec.command.split_first())
            .ok_or_else(|| Error::Exec("there is no command to run".to_owned()))?;
        let mut environment = self.environment.clone();
        if spec.terminal.is_some() {
            environment.entry("TERM".to_owned()).or_insert_with(|| "xterm".to_owned());
        }
        let (program_label, arguments) = (quoted(program), arguments.to_vec());
        Ok(Self { program: program.clone(), program_label, arguments, environment, ..self.clone() })
    }
}

fn quoted(word: &str) -> String {
    format!("{:?}", &word[..word.floor_char_boundary(200)])
}

fn signal(name: &str) -> Option<c_int> {
    let name = name.to_ascii_uppercase();
    let name = name.trim_start_matches("SIG");
    let from = |base: c_int, offset: &str| match offset {
        "" => Some(base),
        offset => base.checked_add(offset.parse().ok()?),
    };
    let named = SIGNALS.split(' ').zip(1..).find(|(known, _)| *known == name);
    (named.map(|(_, number)| number))
        .or_else(|| from(FIRST_REAL_TIME_SIGNAL, name.strip_prefix("RTMIN")?))
        .or_else(|| from(LAST_SIGNAL, name.strip_prefix("RTMAX")?))
        .or_else(|| name.parse().ok())
        .filter(|number| (1..=LAST_SIGNAL).contains(number))
}
