//! Safe wrappers over the few Win32 calls that the standard library lacks.
#![allow(unsafe_code)]

use std::{
    io,
    os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle},
    ptr,
    sync::OnceLock,
};

use tokio::process::Child;
use windows_sys::Win32::System::{
    JobObjects::{
        AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
        JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
        JobObjectExtendedLimitInformation, SetInformationJobObject,
    },
    LibraryLoader::SetDllDirectoryW,
};

/// Has Windows end the worker when this process ends, however that happens.
pub(super) fn add_to_job(worker: &Child) -> io::Result<()> {
    // The handle is never closed by us. Windows closes it with the process, and then ends the job's members.
    static JOB: OnceLock<OwnedHandle> = OnceLock::new();
    let job = match JOB.get() {
        Some(job) => job,
        None => {
            let job = create_job()?;
            JOB.get_or_init(|| job)
        }
    };
    let Some(process) = worker.raw_handle() else { return Ok(()) };
    // SAFETY: both handles are open.
    succeeded(unsafe { AssignProcessToJobObject(job.as_raw_handle(), process) })
}

fn create_job() -> io::Result<OwnedHandle> {
    // SAFETY: both arguments may be null, and the result is null or a handle that nothing else owns.
    let job = unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(ptr::null(), ptr::null())) };
    let job = OwnedHandle::try_from(job).map_err(|_| io::Error::last_os_error())?;
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    // Without the second flag, a worker that crashes would wait behind a dialog.
    limits.BasicLimitInformation.LimitFlags =
        JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
    // SAFETY: that is the structure of this class of information, and its size.
    succeeded(unsafe {
        SetInformationJobObject(
            job.as_raw_handle(),
            JobObjectExtendedLimitInformation,
            (&raw const limits).cast(),
            size_of_val(&limits) as u32,
        )
    })?;
    Ok(job)
}

/// Windows would look there before `PATH` for the DLLs that Genie and the drivers name.
pub(crate) fn keep_working_directory_out_of_dll_search() -> io::Result<()> {
    // SAFETY: the argument is an empty string, which has this meaning.
    succeeded(unsafe { SetDllDirectoryW([0].as_ptr()) })
}

fn succeeded(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
