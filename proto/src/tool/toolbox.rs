//! The tools that one process can run.

use std::collections::HashMap;

use futures::future::BoxFuture;

use super::{Arguments, Definition, Outcome, Profile, Tool};
use crate::failure;

type Handler<C> = for<'a> fn(Arguments, &'a C) -> BoxFuture<'a, Outcome>;

/// Tools that share a context, in the order in which they were added.
pub struct Toolbox<C> {
    definitions: Vec<Definition>,
    handlers: HashMap<&'static str, (usize, Handler<C>)>,
}

impl<C> Default for Toolbox<C> {
    fn default() -> Self {
        Self { definitions: Vec::new(), handlers: HashMap::new() }
    }
}

impl<C: Send + Sync + 'static> Toolbox<C> {
    /// Adds a tool. Panics if the name is taken.
    pub fn add<T: Tool<C>>(&mut self) -> &mut Self {
        self.insert(Definition::of::<C, T>(), handle::<C, T>)
    }

    /// Adds another name for a tool, which `profiles` hold. It inherits the rest of the tool's declaration.
    pub fn alias<T: Tool<C>>(&mut self, name: &'static str, profiles: &'static [Profile]) -> &mut Self {
        self.insert(Definition::of::<C, T>().renamed(name, profiles), handle::<C, T>)
    }

    fn insert(&mut self, definition: Definition, handler: Handler<C>) -> &mut Self {
        let earlier = self.handlers.insert(definition.name(), (self.definitions.len(), handler));
        assert!(earlier.is_none(), "the tool `{}` is listed twice", definition.name());
        self.definitions.push(definition);
        self
    }

    pub fn definitions(&self) -> &[Definition] {
        &self.definitions
    }

    pub fn get(&self, name: &str) -> Option<&Definition> {
        self.handlers.get(name).map(|(index, _)| &self.definitions[*index])
    }

    /// Runs a tool on arguments from [`Definition::normalize`]. Checking scopes and bounding the result are the
    /// caller's.
    pub async fn run(&self, name: &str, arguments: Arguments, context: &C) -> Outcome {
        let (_, handler) = self.handlers.get(name).ok_or_else(|| failure!("There is no tool `{name}`."))?;
        handler(arguments, context).await
    }
}

fn handle<C: Sync, T: Tool<C>>(arguments: Arguments, context: &C) -> BoxFuture<'_, Outcome> {
    Box::pin(async move {
        let tool: T = serde_json::from_value(arguments.into())
            .map_err(|error| failure!("The arguments do not fit `{}`: {error}.", T::SPEC.name))?;
        tool.run(context).await
    })
}
