//! What the program asked for, in as much detail as the checks need.

/// Which family of functions allocated a block, or is freeing it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Malloc,
    New,
    NewArray,
}

#[derive(Clone, Copy)]
pub struct Request {
    pub size: usize,
    /// A power of two, or 0 if the caller named none.
    pub alignment: usize,
    pub zeroed: bool,
    pub form: Form,
}

/// A function that frees, and the size that it was told. It fits two registers, so passing it on
/// leaves no frame to unwind.
#[derive(Clone, Copy)]
pub enum Call {
    Free,
    Realloc,
    Delete,
    DeleteArray,
    SizedDelete(usize),
    SizedDeleteArray(usize),
}

impl Form {
    pub(super) fn allocator(self) -> &'static str {
        match self {
            Self::Malloc => "malloc",
            Self::New => "new",
            Self::NewArray => "new[]",
        }
    }
}

impl Call {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Free => "free",
            Self::Realloc => "realloc",
            Self::Delete | Self::SizedDelete(_) => "delete",
            Self::DeleteArray | Self::SizedDeleteArray(_) => "delete[]",
        }
    }

    pub(super) fn form(self) -> Form {
        match self {
            Self::Free | Self::Realloc => Form::Malloc,
            Self::Delete | Self::SizedDelete(_) => Form::New,
            Self::DeleteArray | Self::SizedDeleteArray(_) => Form::NewArray,
        }
    }

    pub(super) fn size(self) -> Option<usize> {
        match self {
            Self::SizedDelete(size) | Self::SizedDeleteArray(size) => Some(size),
            _ => None,
        }
    }
}
