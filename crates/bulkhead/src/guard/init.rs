//! `bulkhead guard init`. Run again, it keeps the keys and what others have added to its files.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use authority::{Authority, Subject};
use base64::prelude::{BASE64_STANDARD, Engine};
use guard::{Mode, Settings, configuration};
use objects::{codec, names};

use super::folder::{
    ADMISSION, ADMISSION_KUBECONFIG, AUTHORIZATION, AUTHORIZATION_KUBECONFIG, Folder, INSTALL,
    KEYS, SETTINGS,
};
use crate::kubeconfig::{Kubeconfig, certified};
use crate::terminal::{self, shell_word};

const API_SERVER: &str = "kube-apiserver";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The guard's folder, which kube-apiserver must see at the same path
    #[arg(long, value_name = "FOLDER")]
    dir: PathBuf,
    /// Where the guard listens, such as 127.0.0.1:7443
    #[arg(long, value_name = "ADDR:PORT")]
    listen: SocketAddr,
    /// Where kube-apiserver reaches it [default: as before, unless --listen is new; then that]
    #[arg(long, value_name = "HOST:PORT", value_parser = host_and_port)]
    advertise: Option<String>,
    /// audit only reports what enforce refuses [default: the folder's mode, at first audit]
    #[arg(long, value_name = "audit|enforce", value_parser = mode)]
    mode: Option<Mode>,
    /// For a cluster whose API server takes no flags from you: writes are guarded, reads are not
    #[arg(long)]
    managed: bool,
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let folder = Folder::at(&arguments.dir)?;
    let advertise = arguments.advertised(folder.read(SETTINGS)?)?;
    folder.create()?;
    let _lock = folder.lock()?;
    let earlier: Option<Settings> = folder.read(SETTINGS)?;
    match &earlier {
        None => refuse_others_files(&folder)?,
        Some(earlier) => ensure!(
            earlier.is_managed() == arguments.managed,
            "the folder was set up {} --managed; do the same again, or choose another --dir",
            if earlier.is_managed() { "with" } else { "without" }
        ),
    }
    let (mode, password) = earlier.map(|earlier| (earlier.mode, earlier.password)).unzip();
    let new_password = || uuid::Uuid::new_v4().simple().to_string();
    let settings = Settings {
        mode: arguments.mode.or(mode).unwrap_or(Mode::Audit),
        listen: arguments.listen,
        advertise,
        password: arguments.managed.then(|| password.flatten().unwrap_or_else(new_password)),
    };
    write(&folder, &settings)?;
    next_steps(&folder, &settings, mode.is_some()).into_iter().for_each(terminal::say);
    Ok(())
}

fn refuse_others_files(folder: &Folder) -> Result<()> {
    let files =
        [KEYS, AUTHORIZATION, AUTHORIZATION_KUBECONFIG, ADMISSION, ADMISSION_KUBECONFIG, INSTALL];
    match files
        .map(|name| folder.path(name))
        .iter()
        .find(|path| Path::new(path).symlink_metadata().is_ok())
    {
        Some(path) => bail!(
            "{path} is there already, but {SETTINGS} is not; move it away, or choose another --dir"
        ),
        None => Ok(()),
    }
}

/// All that is kept is read before anything is written, so a damaged file changes nothing.
fn write(folder: &Folder, settings: &Settings) -> Result<()> {
    let authorization = folder.authorization(settings, folder.roster()?.as_ref())?;
    let (admission, users) = (folder.read(ADMISSION)?, folder.read(ADMISSION_KUBECONFIG)?);
    let keys = folder.path(KEYS);
    let kept = Authority::exists(&keys).then(|| Authority::open(&keys)).transpose()?;
    folder.write(SETTINGS, settings)?;
    let authority = kept.map_or_else(|| Authority::create_without_sealing_key(&keys), Ok)?;

    if !settings.is_managed() {
        let user = certified(&write_credential(folder, settings, &authority)?.credential);
        let users = configuration::admission_credential(users.as_ref(), settings, &user);
        folder.write(ADMISSION_KUBECONFIG, &users)?;
        let kubeconfig = folder.path(ADMISSION_KUBECONFIG);
        folder.write(ADMISSION, &configuration::admission(admission.as_ref(), &kubeconfig))?;
        folder.write(AUTHORIZATION, &authorization)?;
    }
    let objects = configuration::install(settings, &BASE64_STANDARD.encode(authority.ca_pem()));
    folder.write_text(INSTALL, &Vec::from_iter(objects.iter().map(codec::to_yaml)).join("---\n"))
}

/// The API server reads its certificate only as it starts, so that lasts as long as the authority.
fn write_credential(
    folder: &Folder,
    settings: &Settings,
    authority: &Authority,
) -> Result<Kubeconfig> {
    let path = PathBuf::from(folder.path(AUTHORIZATION_KUBECONFIG));
    let kept = Kubeconfig::read(&path).ok().flatten().filter(|it| it.ca_pem == authority.ca_pem());
    let subject = Subject { name: API_SERVER.to_owned(), groups: Vec::new() };
    let kubeconfig = Kubeconfig {
        servers: vec![settings.authorization_url()],
        ca_pem: authority.ca_pem().to_owned(),
        user: API_SERVER.to_owned(),
        credential: match kept {
            Some(kept) => kept.credential,
            None => authority.issue_client(&subject, Duration::MAX)?,
        },
    };
    kubeconfig.write(&path).map(|()| kubeconfig)
}

fn next_steps(folder: &Folder, settings: &Settings, is_again: bool) -> Vec<String> {
    let path = |name| shell_word(&folder.path(name)).into_owned();
    let again = if is_again { " again" } else { "" };
    let mut lines = vec![
        format!("The guard is set up in {} mode. Next:", settings.mode),
        format!("1. kubectl apply -f {}", path(INSTALL)),
        format!(
            "2. Start the guard{again}: bulkhead guard run --dir {} --kubeconfig FILE",
            path("")
        ),
    ];
    if !settings.is_managed() {
        lines.extend([
            "3. Give kube-apiserver these flags, in place of --authorization-mode:".to_owned(),
            format!("   --authorization-config={}", path(AUTHORIZATION)),
            format!("   --admission-control-config-file={}", path(ADMISSION)),
        ]);
        lines.extend(is_again.then(|| {
            "   If it has them, restart it only after a change of address or keys.".to_owned()
        }));
    }
    lines
}

impl Arguments {
    /// A change of mode must not move the guard: the API server knows it by its address.
    fn advertised(&self, earlier: Option<Settings>) -> Result<String> {
        let listen = self.listen;
        let kept = earlier.filter(|it| it.listen == listen).map(|it| it.advertise);
        let advertise = self.advertise.clone().or(kept);
        ensure!(listen.port() != 0, "--listen needs a fixed port, for the API server to find");
        ensure!(
            advertise.is_some() || !listen.ip().is_unspecified(),
            "the API server cannot dial {listen}; give --advertise, or listen on one address"
        );
        Ok(advertise.unwrap_or_else(|| listen.to_string()))
    }
}

fn host_and_port(text: &str) -> Result<String, &'static str> {
    let is_name = text.split_once(':').is_some_and(|(host, port)| {
        names::dns_subdomain(host).is_ok()
            && port.parse::<u16>().is_ok_and(|number| number != 0 && number.to_string() == port)
    });
    let is_address = text.parse::<SocketAddr>().is_ok_and(|it| it.port() != 0);
    (is_name || is_address)
        .then(|| text.to_owned())
        .ok_or("give a host and a port, such as guard.example.com:7443")
}

fn mode(text: &str) -> Result<Mode, &'static str> {
    let known = [Mode::Audit, Mode::Enforce].into_iter().find(|mode| mode.to_string() == text);
    known.ok_or("give audit or enforce")
}
