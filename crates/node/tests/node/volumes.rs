mod atomic;
mod claimed;
mod mounts;
mod plain;
