mod atomic;
mod mounts;
mod plain;
