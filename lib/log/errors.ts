// Errors and exit codes. From 124 on, the codes mean what they mean to timeout, env and the shell.

export const BAD_USAGE = 2;
export const TIMED_OUT = 124;
export const WRAPPER_FAILED = 125;
export const CANNOT_RUN = 126;
export const NOT_FOUND = 127;

export function killedBy(signal: number): number {
  return 128 + signal;
}

/** A failure that its message explains in full: it is shown as one line, and ends the process with `exitCode`. */
export class Failure extends Error {
  constructor(
    message: string,
    readonly exitCode: number = WRAPPER_FAILED,
  ) {
    super(message);
  }
}

/** Input that the user has to correct. */
export class UsageError extends Failure {
  constructor(message: string) {
    super(message, BAD_USAGE);
  }
}

/** The code of a system error, such as `ENOENT`. */
export function errorCode(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === 'string' ? code : undefined;
}

export function errorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The error's code if it has one, and otherwise its message. */
export function errorCause(error: unknown): string {
  return errorCode(error) ?? errorMessage(error);
}

/** Runs an operation whose failure does no harm, and returns undefined if it throws. */
export function attempt<Result>(operation: () => Result): Result | undefined {
  try {
    return operation();
  } catch {
    return undefined;
  }
}
