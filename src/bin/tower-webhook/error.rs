/// A usage or connection error, which stops a command before it has a result.
pub type Error = Box<dyn std::error::Error + Send + Sync>;
