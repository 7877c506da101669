import { once, setMaxListeners } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { AddressInfo } from 'node:net';
import { hostAndPort } from '../../config/hosts.js';
import { now } from '../../io/clock.js';
import { pause } from '../../io/deadline.js';
import { errorCause, errorMessage, Failure } from '../../log/errors.js';
import type { Log } from '../../log/logger.js';
import type { ImageLookup } from '../options.js';
import { BadRequest, Bodies } from './bodies.js';
import type { KeyPair } from './certificate.js';
import { answerReview, readReview, type Review } from './review.js';
import type { Planner } from './verdict.js';

/** For the handshake, and again for a whole request. */
const SLOW_CLIENT_MS = 5000;
/** The API server keeps an idle connection for 90 s, and does not repeat a request that crosses our closing it. */
const IDLE_MS = 120_000;
/** The API server's own default and limit for `timeoutSeconds`. */
const TIMEOUT_MS = { usual: 10_000, longest: 30_000 };
/** It rounds the time that is left up to a second, and our answer has to travel. */
const MARGIN_MS = 2000;

export interface Address {
  /** Every one, if not given. */
  host: string | undefined;
  port: number;
}

export class WebhookServer {
  readonly #server: Server;
  readonly #bodies = new Bodies();
  #isDraining = false;

  constructor(
    private readonly planner: Planner,
    private readonly log: Log,
  ) {
    const limits = {
      handshakeTimeout: SLOW_CLIENT_MS,
      headersTimeout: SLOW_CLIENT_MS,
      requestTimeout: SLOW_CLIENT_MS,
      connectionsCheckingInterval: SLOW_CLIENT_MS / 10,
      keepAliveTimeout: IDLE_MS,
    };
    this.#server = createServer(limits, (request, response) => void this.#serve(request, response));
    this.#server.on('tlsClientError', (error) => log('debug', `a handshake failed (${errorCause(error)})`));
  }

  /** For the connections that are still to come. */
  useCertificate(pair: KeyPair): void {
    this.#server.setSecureContext(pair);
  }

  async listen({ host, port }: Address): Promise<void> {
    await once(this.#server.listen({ host, port }), 'listening').catch((error: unknown) => {
      const cause = errorCause(error);
      throw new Failure(`cannot listen on ${hostAndPort(host ?? '', port)} (${cause}): give another --listen`);
    });
    this.#server.on('error', (error) => this.log('warn', `cannot accept a connection (${errorCause(error)})`));
    const bound = this.#server.address() as AddressInfo;
    this.log('info', `listening on ${hostAndPort(bound.address, bound.port)}`);
  }

  /**
   * A Service goes on sending connections for a while after its pod is deleted. So for `delayMs` we serve on, and end
   * each connection with its answer. Resolves when the last request has been answered.
   */
  async drain(delayMs: number): Promise<void> {
    this.#isDraining = true;
    await pause(delayMs, undefined);
    const closed = once(this.#server.close(), 'close');
    // Closing ends the server's watch for slow clients.
    await Promise.race([closed, pause(TIMEOUT_MS.usual, undefined)]);
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const send = (status: number, type: string, body: string): void => {
      if (this.#isDraining) response.setHeader('connection', 'close');
      response.writeHead(status, { 'content-type': type, 'content-length': Buffer.byteLength(body) }).end(body);
    };
    const say = (status: number, line: string): void => send(status, 'text/plain', `${line}\n`);
    const [path, query] = (request.url ?? '').split('?');
    if (path === '/healthz') return this.#isDraining ? say(503, 'stopping') : say(200, 'ok');
    if (path !== '/mutate') return say(404, 'there is only /mutate and /healthz');
    if (request.method !== 'POST') {
      response.setHeader('allow', 'POST');
      return say(405, 'POST an AdmissionReview');
    }

    const { settings, images } = this.planner;
    const planner = { settings, images: images && withinDeadline(images, query, response) };
    try {
      const review = reviewIn(await this.#bodies.read(request, response));
      send(200, 'application/json', await answerReview(review, planner, this.log));
    } catch (error) {
      const isBad = error instanceof BadRequest;
      // The text of an unforeseen error may quote the pod, so only its sender gets that.
      if (isBad)
        this.log(
          'warn',
          `refused a request from ${request.socket.remoteAddress ?? 'a client that left'}: ${error.message}`,
        );
      else this.log('error', `internal error (${(error as Error).name}): the API server was told more`);
      say(isBad ? error.status : 500, errorMessage(error));
    }
  }
}

function reviewIn(body: Buffer): Review {
  try {
    return readReview(body);
  } catch (error) {
    throw new BadRequest(400, errorMessage(error));
  }
}

/** The API server says how long it will wait, as in `?timeout=10s`. A look-up ends before that, or when it has left. */
function withinDeadline(lookup: ImageLookup, query: string | undefined, response: ServerResponse): ImageLookup {
  const seconds = Number(/(?:^|&)timeout=(\d+)s(?:&|$)/.exec(query ?? '')?.[1]);
  const timeout = Math.min(seconds * 1000 || TIMEOUT_MS.usual, TIMEOUT_MS.longest);
  const deadline = now() + Math.max(timeout - MARGIN_MS, timeout / 2);
  const left = new AbortController();
  setMaxListeners(0, left.signal);
  response.once('close', () => left.abort('closed'));
  return {
    ...lookup,
    resolve: (reference, platform, options) =>
      lookup.resolve(reference, platform, {
        ...options,
        signal: left.signal,
        timeoutMs: Math.max(deadline - now(), 1),
      }),
  };
}
