//! Messages between the runtime's processes, which are made only of descriptors.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Room for the most descriptors that any message has.
const SPACE: usize = rustix::cmsg_space!(ScmRights(4));

/// In a file, a value of any size makes a message of one byte, and never touches the launcher's heap.
pub fn file_of(value: &impl Serialize) -> io::Result<File> {
    let file = File::from(memfd_create(c"order", MemfdFlags::CLOEXEC)?);
    file.write_all_at(&serde_json::to_vec(value)?, 0)?;
    Ok(file)
}

pub fn value_in<T: DeserializeOwned>(mut file: File) -> io::Result<T> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(serde_json::from_slice(&bytes)?)
}

/// Never blocks.
pub fn send(socket: impl AsFd, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(descriptors));
    let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
    net::sendmsg(socket, &[IoSlice::new(&[1])], &mut control, flags)?;
    Ok(())
}

/// `None` once the sender is gone.
pub fn receive<const N: usize>(socket: impl AsFd) -> Option<[OwnedFd; N]> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)
        .ok()?;
    let RecvAncillaryMessage::ScmRights(descriptors) = control.drain().next()? else {
        return None;
    };
    descriptors.collect::<Vec<_>>().try_into().ok()
}
