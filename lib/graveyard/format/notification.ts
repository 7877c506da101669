// The messages on a lifeline by which a caller runs a notifier, and its undo.
import { isName } from '../../values/basic.js';

const NOTIFY_ERRORS = ['HandlerTimeout', 'HandlerFailed', 'NotRunning', 'NotDeclared', 'Busy'] as const;
type NotifyError = (typeof NOTIFY_ERRORS)[number];

export interface NotifyRequest {
  notifier: string;
  /** The wrapper runs the notifier `name` afterwards, `after` milliseconds from the first one's start at the latest. */
  undo?: { name: string; after: number } | undefined;
  /** Names the caller's proof file. */
  token?: string | undefined;
}

export interface NotifyResult {
  /** Absent if the action never began. */
  startedAt?: string | undefined;
  endedAt?: string | undefined;
  error?: NotifyError | undefined;
  message?: string | undefined;
  /** The end of what a command printed. */
  output?: string | undefined;
}

/** `undoing` says why the undo begins although the caller has not asked for it. */
export type UndoNews = { undoing: string } | { undone: NotifyResult };

/** A request with an undo has its own name, so that a wrapper which knows no undos refuses it whole. */
export function writeNotifyRequest(request: NotifyRequest): object {
  return { request: request.undo ? 'notify-and-undo' : 'notify', ...request };
}

export function readNotifyRequest(message: Record<string, unknown>): NotifyRequest | undefined {
  const [notifier, token] = [textOf(message.notifier), textOf(message.token)];
  if (notifier === undefined || !isName(notifier)) return undefined;
  if (message.request === 'notify') return { notifier, token };
  const { name, after } = (message.undo ?? {}) as Record<string, unknown>;
  const isValid = message.request === 'notify-and-undo' && typeof name === 'string' && typeof after === 'number';
  return isValid && isName(name) ? { notifier, token, undo: { name, after } } : undefined;
}

export function readNotifyResult(value: unknown): NotifyResult | undefined {
  if (typeof value !== 'object' || value === null) return undefined;
  const { startedAt, endedAt, error, message, output } = value as Record<string, unknown>;
  return {
    startedAt: textOf(startedAt),
    endedAt: textOf(endedAt),
    error: error === undefined ? undefined : (NOTIFY_ERRORS.find((known) => known === error) ?? 'HandlerFailed'),
    message: textOf(message),
    output: textOf(output),
  };
}

function textOf(value: unknown): string | undefined {
  return typeof value === 'string' ? value : undefined;
}
