/** Runs an operation whose failure does no harm, and returns undefined if it throws. */
export function attempt<Result>(operation: () => Result): Result | undefined {
  try {
    return operation();
  } catch {
    return undefined;
  }
}
