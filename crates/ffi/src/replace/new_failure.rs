//! `operator new` off the fast path: the new-handler and `std::bad_alloc`, with no C++ runtime of
//! our own. An exception must not meet a Rust frame, so a loop in assembly makes those calls.

use super::arch::{address_of, new_loop};
use super::startup;
use allocator::api::c;
use allocator::debug::Form;
use allocator::sys::report;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::{MaybeUninit, transmute};

/// What the loop does next, returned in two registers.
#[repr(C)]
struct Step {
    /// With no function, the block. Otherwise 0 to call it and try again, or 1 to jump to it.
    value: usize,
    function: usize,
}

/// `alignment` is 0 for the plain form.
#[unsafe(naked)]
pub extern "C" fn new_slowly(size: usize, alignment: usize) -> *mut c_void {
    core::arch::naked_asm!(new_loop!(), step = sym step::<false>)
}

/// The same for `new[]`, in the checking mode.
#[unsafe(naked)]
pub extern "C" fn new_array_slowly(size: usize, alignment: usize) -> *mut c_void {
    core::arch::naked_asm!(new_loop!(), step = sym step::<true>)
}

extern "C" fn step<const IS_ARRAY: bool>(
    size: usize,
    alignment: usize,
    caller: *const c_void,
) -> Step {
    startup::ensure();
    match c::new(size, alignment, if IS_ARRAY { Form::NewArray } else { Form::New }) as usize {
        0 => after_failure(size, alignment, caller),
        block => Step { value: block, function: 0 },
    }
}

#[cold]
fn after_failure(size: usize, alignment: usize, caller: *const c_void) -> Step {
    let get_handler = address_of!("_ZSt15get_new_handlerv", ".weak");
    let throw = address_of!("_ZSt17__throw_bad_allocv", ".weak");
    // SAFETY: `std::get_new_handler` has this type, and does not throw.
    let handler = (get_handler != 0)
        .then(|| unsafe { transmute::<usize, extern "C" fn() -> usize>(get_handler) }());
    match (handler.unwrap_or(0), throw) {
        (0, 0) => {
            let name = if alignment == 0 { c"_Znwm" } else { c"_ZnwmSt11align_val_t" };
            let function = runtime_operator(caller, name).unwrap_or_else(|| {
                report::fatal(format_args!(
                    "operator new({size}): out of memory, and no C++ runtime to throw with"
                ))
            });
            Step { value: 1, function }
        }
        (0, function) => Step { value: 1, function },
        (function, _) => Step { value: 0, function },
    }
}

/// For C++ that was loaded after us: the operator `name` of the runtime that `caller` uses. That
/// calls our `malloc`, runs its own handler and throws its own exception.
fn runtime_operator(caller: *const c_void, name: &CStr) -> Option<usize> {
    let candidates =
        [file_of(caller), Some(c"libstdc++.so.6".as_ptr()), Some(c"libc++.so.1".as_ptr())];
    candidates.into_iter().flatten().find_map(|file| {
        let runtime = file_of(symbol_in(file, c"_ZSt15get_new_handlerv")?)?;
        let operator = symbol_in(runtime, name)?;
        (file_of(operator) != file_of(after_failure as *const c_void)).then_some(operator as usize)
    })
}

fn file_of(address: *const c_void) -> Option<*const c_char> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: on success `dladdr` fills in `info`.
    unsafe { (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init().dli_fname) }
}

/// The symbol as a loaded `file` sees it, in itself or in its dependencies.
fn symbol_in(file: *const c_char, name: &CStr) -> Option<*const c_void> {
    type Open = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
    // SAFETY: the names are terminated, and the file's user keeps it loaded. Naming `dlopen`
    // directly would make every static link print a warning.
    unsafe {
        let open = transmute::<*mut c_void, Option<Open>>(libc::dlsym(
            libc::RTLD_DEFAULT,
            c"dlopen".as_ptr(),
        ))?;
        let handle = Some(open(file, libc::RTLD_LAZY | libc::RTLD_NOLOAD))
            .filter(|handle| !handle.is_null())?;
        let symbol = libc::dlsym(handle, name.as_ptr());
        libc::dlclose(handle);
        (!symbol.is_null()).then_some(symbol.cast_const())
    }
}
