import { BAD_USAGE, WRAPPER_FAILED } from './exit-codes.js';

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
