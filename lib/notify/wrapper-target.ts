import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { type InstanceFiles, type Layout, removeFiles } from '../graveyard/format/layout.js';
import { connectTo, receiveMessages, sendMessage } from '../graveyard/format/liveness.js';
import { readNotifyResult, writeNotifyRequest } from '../graveyard/format/notification.js';
import { isAlive } from '../graveyard/format/peer.js';
import { MAX_MESSAGE_LENGTH } from '../graveyard/format/tombstone.js';
import type { PeerTracker } from '../graveyard/read/peer-tracker.js';
import { deferred } from '../io/tasks.js';
import { withDeadline } from '../io/time.js';
import { attempt, errorCause, errorCode } from '../log/errors.js';
import { type Answer, failed, type Outcome, outcomeOf, SKIPPED } from './answers.js';
import { type OnEarly, owesUndo, type Request, type Target } from './round.js';

/** A wrapper of this graveyard. It is asked on one connection, so only the instance that was meant can be reached. */
export class WrapperTarget implements Target {
  readonly answers: [Answer];
  readonly #refusal: Outcome | undefined;
  readonly #answered = deferred();
  readonly #undone = deferred();
  #socket: Socket | undefined;
  #result: Outcome | undefined;
  #undoResult: Outcome | undefined;
  #early: string | undefined;

  constructor(
    private readonly tracker: PeerTracker,
    private readonly layout: Layout,
    private readonly request: Request,
  ) {
    this.answers = [{ name: tracker.name, ...SKIPPED, ...(request.undo && { undo: null }) }];
    this.#refusal = refusalOf(tracker, request);
  }

  get isHopeless(): boolean {
    return this.#refusal !== undefined;
  }

  async ask(onEarly: OnEarly): Promise<void> {
    const [answer] = this.answers;
    if (this.#refusal) return void Object.assign(answer, this.#refusal);
    this.#connect(this.layout.instance(this.tracker.name, this.tracker.tombstone?.Generation ?? 0), onEarly);
    const waited = await withDeadline(this.request.timeout, undefined, () => this.#answered.promise);
    const running = `the action may still be running${this.request.undo ? ', and the undo will follow' : ''}`;
    const consequence = this.tracker.tombstone?.Ready ? running : 'it is not ready, and the request is dropped';
    Object.assign(answer, waited.ok ? this.#result : failed('HandlerTimeout', `${waited.error}: ${consequence}`));
    if (!this.#isOwed) this.#socket?.destroy();
  }

  async undo(): Promise<void> {
    if (!this.#socket || !this.#isOwed) return;
    sendMessage(this.#socket, { request: 'undo' });
    const waited = await withDeadline(this.request.timeout, undefined, () => this.#undone.promise);
    const result = waited.ok ? this.#undoResult : failed('HandlerTimeout', `${waited.error}: it may still be running`);
    const also = result?.success ? '' : `, and it failed: ${result?.message}`;
    this.answers[0].undo = this.#early === undefined ? result : failed('UndoneEarly', this.#early + also, result);
    this.#socket.destroy();
  }

  get #isOwed(): boolean {
    return owesUndo(this.answers, this.request);
  }

  #connect(files: InstanceFiles, onEarly: OnEarly): void {
    const { notifier, undo } = this.request;
    const { name } = this.tracker;
    const token = randomUUID();
    const proof = files.proof(token);
    // The wrapper removes the file too, but in a sticky directory only we may.
    const removeProof = (): void => removeFiles(proof);
    attempt(() => writeFileSync(proof, '', { flag: 'wx' }));
    const socket = (this.#socket = connectTo(files.socket));
    let wasAccepted = false;
    const answer = (outcome: Outcome): void => {
      this.#result ??= outcome;
      this.#answered.resolve();
    };
    socket.on('connect', () => sendMessage(socket, writeNotifyRequest({ notifier, undo, token })));
    socket.on('error', (error) => {
      if (wasAccepted || ['ECONNRESET', 'EPIPE'].includes(errorCause(error))) return;
      const why = `its socket cannot be reached (${errorCause(error)})`;
      answer(failed(errorCode(error) === 'EAGAIN' ? 'Busy' : 'NotRunning', why));
    });
    socket.on('close', () => {
      removeProof();
      const lost = `it ended, ${undo ? 'is too old for --undo, ' : ''}or lost its supervisor, before it answered`;
      answer(wasAccepted ? failed('NotRunning', lost) : failed('Busy', 'it did not take the connection'));
      if (undo && this.#result?.start && !this.#undoResult) {
        this.#undoResult = failed('NotRunning', 'it was killed, or lost its supervisor and runs the undo by itself');
        onEarly(`${name} was killed, or lost its supervisor`);
      }
      this.#undone.resolve();
    });
    receiveMessages(socket, MAX_MESSAGE_LENGTH, (message) => {
      wasAccepted = true;
      const [result, undone] = [readNotifyResult(message.result), readNotifyResult(message.undone)];
      if (result) answer(outcomeOf(result));
      if (typeof message.undoing === 'string')
        onEarly(`${name} runs the undo early: ${(this.#early = message.undoing)}`);
      if (undone) this.#undoResult = outcomeOf(undone);
      if (undone) this.#undone.resolve();
      if (result) removeProof();
    });
  }
}

/** The wrapper checks the names too. This check spares the other wrappers a round that cannot succeed. */
function refusalOf({ peer, tombstone }: PeerTracker, { notifier, undo }: Request): Outcome | undefined {
  if (!isAlive(peer)) return failed('NotRunning', peer?.end ? 'it has ended' : 'it has not appeared');
  if (tombstone?.Generation === undefined) return failed('NotDeclared', 'kubexit has no notifiers');
  const missing = undo && [notifier, undo.name].find((name) => !tombstone.Notifiers?.includes(name));
  return missing ? failed('NotDeclared', `it has no --notifier ${missing}`) : undefined;
}
