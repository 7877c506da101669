// Serves the webhook over HTTPS, within limits on what slow or large requests can hold.
import { once, setMaxListeners } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer, type Server } from 'node:https';
import { now, pause } from '../../io/time.js';
import { errorCause, errorMessage } from '../../log/errors.js';
import type { Log } from '../../log/logger.js';
import type { ImageLookup } from '../settings.js';
import type { KeyPair } from './certificate.js';
import { type Address, listen, REQUEST_LIMITS, SLOW_CLIENT_MS } from './listen.js';
import type { Metrics } from './metrics.js';
import { answerReview, type Planner, readReview, type Review } from './review.js';

/**
 * The API server keeps an idle connection for 90 s, and does not repeat a request that it sends just as we close one.
 */
const IDLE_MS = 120_000;
/** The API server's own default and limit for `timeoutSeconds`. */
const TIMEOUT_MS = { usual: 10_000, longest: 30_000 };
/** The API server rounds the remaining time up to a whole second, and our answer needs time to reach it. */
const MARGIN_MS = 2000;

export class WebhookServer {
  readonly #server: Server;
  readonly #bodies = new Bodies();
  #isDraining = false;

  constructor(
    private readonly planner: Planner,
    private readonly metrics: Metrics,
    private readonly log: Log,
  ) {
    const limits = { ...REQUEST_LIMITS, handshakeTimeout: SLOW_CLIENT_MS, keepAliveTimeout: IDLE_MS };
    this.#server = createServer(limits, (request, response) => void this.#serve(request, response));
    this.#server.on('tlsClientError', (error) => log('debug', `a handshake failed (${errorCause(error)})`));
  }

  /** Connections that are open already keep the old certificate. */
  useCertificate(pair: KeyPair): void {
    this.#server.setSecureContext(pair);
  }

  async listen(address: Address): Promise<void> {
    this.log('info', `listening on ${await listen(this.#server, address, '--listen', this.log)}`);
  }

  /**
   * A Service goes on sending connections for a while after its pod is deleted. So for `delayMs` we serve on, and end
   * each connection with its answer. Resolves when the last request has been answered.
   */
  async drain(delayMs: number): Promise<void> {
    this.#isDraining = true;
    await pause(delayMs);
    const closed = once(this.#server.close(), 'close');
    // A closed server stops timing out slow clients, so the wait needs a limit of its own.
    await Promise.race([closed, pause(TIMEOUT_MS.usual)]);
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const send = (status: number, type: string, body: string): void => {
      if (this.#isDraining) response.setHeader('connection', 'close');
      response.writeHead(status, { 'content-type': type, 'content-length': Buffer.byteLength(body) }).end(body);
    };
    const say = (status: number, line: string): void => send(status, 'text/plain', `${line}\n`);
    const [path, query] = (request.url ?? '').split('?');
    if (path === '/healthz') return this.#isDraining ? say(503, 'stopping') : say(200, 'ok');
    if (path === '/metrics') return this.metrics.page().then(({ type, text }) => send(200, type, text));
    if (path !== '/mutate') return say(404, 'there is only /mutate, /healthz and /metrics');
    if (request.method !== 'POST') {
      response.setHeader('allow', 'POST');
      return say(405, 'POST an AdmissionReview');
    }

    const { settings, images } = this.planner;
    const planner = { settings, images: images && withinDeadline(images, query, response) };
    const end = this.metrics.startAdmission();
    try {
      const review = reviewIn(await this.#bodies.read(request, response));
      const { answer, result } = await answerReview(review, planner, this.log);
      // An API server that has hung up applies its failure policy, whatever we answer.
      end(request.socket.destroyed ? 'abandoned' : result);
      send(200, 'application/json', answer);
    } catch (error) {
      const isExpected = error instanceof HttpError;
      end(isExpected ? 'rejected' : 'error');
      // The text of an unforeseen error may quote the pod, so it goes to the client and not to the log.
      if (isExpected)
        this.log(
          'warn',
          `refused a request from ${request.socket.remoteAddress ?? 'a client that left'}: ${error.message}`,
        );
      else this.log('error', `internal error (${(error as Error).name}): the API server was told more`);
      say(isExpected ? error.status : 500, errorMessage(error));
    }
  }
}

function reviewIn(body: Buffer): Review {
  try {
    return readReview(body);
  } catch (error) {
    throw new HttpError(400, errorMessage(error));
  }
}

/**
 * The API server says how long it will wait, as in `?timeout=10s`. A look-up ends before then, or when the API server
 * hangs up.
 */
function withinDeadline(lookup: ImageLookup, query: string | undefined, response: ServerResponse): ImageLookup {
  const seconds = Number(/(?:^|&)timeout=(\d+)s(?:&|$)/.exec(query ?? '')?.[1]);
  const timeout = Math.min(seconds * 1000 || TIMEOUT_MS.usual, TIMEOUT_MS.longest);
  const deadline = now() + Math.max(timeout - MARGIN_MS, timeout / 2);
  const hungUp = new AbortController();
  setMaxListeners(0, hungUp.signal);
  response.once('close', () => hungUp.abort('closed'));
  return {
    ...lookup,
    resolve: (reference, platform, options) =>
      lookup.resolve(reference, platform, {
        ...options,
        signal: hungUp.signal,
        timeoutMs: Math.max(deadline - now(), 1),
      }),
  };
}

const MIB = 2 ** 20;
const MAX_BODY_BYTES = 3 * MIB;
/** A body up to this size, as nearly every pod's is, is never turned away for lack of room. */
const SMALL_BODY_BYTES = MIB / 8;
/** All the bodies that are being answered share this much room. */
const ROOM_BYTES = 16 * MIB;
/**
 * The memory that a chunk takes besides its bytes. A body that comes a byte at a time would otherwise take hundreds of
 * MiB.
 */
const CHUNK_OVERHEAD = 512;

/** Makes the server answer with this HTTP status, and not with a review. */
class HttpError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/**
 * Reads the bodies of requests, with a limit on each body and a limit on all the bodies that are still being answered.
 */
class Bodies {
  #held = 0;

  /** Rejects with an `HttpError` as soon as a limit is passed. The rest of the body is then thrown away. */
  read(request: IncomingMessage, response: ServerResponse): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      const tooLarge = (): void => reject(new HttpError(413, 'the body is larger than 3 MiB'));
      if (Number(request.headers['content-length']) > MAX_BODY_BYTES) return tooLarge();
      const chunks: Buffer[] = [];
      let [length, cost] = [0, 0];
      const take = (chunk: Buffer): void => {
        chunks.push(chunk);
        length += chunk.length;
        cost += chunk.length + CHUNK_OVERHEAD;
        this.#held += chunk.length + CHUNK_OVERHEAD;
        if (length > MAX_BODY_BYTES) tooLarge();
        else if (cost > SMALL_BODY_BYTES && this.#held > ROOM_BYTES) {
          // The API server then tries again.
          response.setHeader('retry-after', '1');
          reject(new HttpError(429, 'too many large bodies at once'));
        } else return;
        letGo();
      };
      const letGo = (): void => {
        request.off('data', take);
        this.#held -= cost;
        chunks.length = cost = 0;
      };
      response.once('close', letGo);
      request
        .on('data', take)
        .on('end', () => resolve(Buffer.concat(chunks.splice(0))))
        .on('error', () => reject(new HttpError(400, 'the body was cut short')));
    });
  }
}
