//! Threads for a forked child. `std::thread` takes process-wide locks, which one of the test
//! harness's threads may have held at the fork. A panic in one of these ends the process.

use std::ffi::c_void;
use std::sync::mpsc::{Receiver, Sender, channel};

type Job = Box<dyn FnOnce() + Send>;

/// Runs jobs in order. Dropping it waits until the thread has gone, and its heap with it.
pub struct Thread {
    jobs: Option<Sender<Job>>,
    handle: libc::pthread_t,
}

impl Thread {
    pub fn new() -> Self {
        extern "C" fn serve(jobs: *mut c_void) -> *mut c_void {
            // SAFETY: `new` passes a box of this type, once.
            unsafe { Box::from_raw(jobs.cast::<Receiver<Job>>()) }.iter().for_each(|job| job());
            std::ptr::null_mut()
        }
        let (jobs, receiver) = channel::<Job>();
        let receiver = Box::into_raw(Box::new(receiver)).cast();
        let mut handle = std::mem::MaybeUninit::uninit();
        // SAFETY: `handle` is writable, and written on success.
        unsafe {
            let error =
                libc::pthread_create(handle.as_mut_ptr(), std::ptr::null(), serve, receiver);
            assert_eq!(error, 0);
            Self { jobs: Some(jobs), handle: handle.assume_init() }
        }
    }

    pub fn start<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Receiver<T> {
        let (sender, result) = channel();
        let job = Box::new(move || drop(sender.send(job())));
        self.jobs.as_ref().unwrap().send(job).unwrap();
        result
    }

    pub fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        self.start(job).recv().unwrap()
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.jobs = None;
        // SAFETY: the thread is joined once.
        assert_eq!(unsafe { libc::pthread_join(self.handle, std::ptr::null_mut()) }, 0);
    }
}
