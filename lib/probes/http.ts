import { pathFrom } from '../io/descriptors.js';
import type { Reply } from '../io/http-message.js';
import { isHost, sendRequest } from '../io/http.js';
import { shareInFlight } from '../io/tasks.js';
import type { Trust } from '../io/tls.js';
import { errorCause } from '../log/errors.js';
import { parseUrl } from '../values/hosts.js';
import type { Header, HttpTarget } from '../values/targets.js';

const REDIRECTS = [301, 302, 303, 307, 308];
const MOST_REQUESTS = 10;
const SEARCHED_BODY_BYTES = 1024 * 1024;
const LONGEST_HEADER_FILE = 64 * 1024;

/** These apply unless the URL's own settings say otherwise. */
interface Defaults extends Trust {
  method: string;
  highestStatus: number;
}

export function check(probe: HttpTarget, context: Trust, signal: AbortSignal): Promise<void> {
  return callHttp(probe, { ...context, method: 'GET', highestStatus: 399 }, signal);
}

/** Makes the request of a probe or an action. It rejects unless the reply is as the target asks. */
export async function callHttp(target: HttpTarget, defaults: Defaults, signal: AbortSignal): Promise<void> {
  const { statuses = [[200, defaults.highestStatus]], body, method = defaults.method } = target.settings;
  const trust = { ...defaults, ...target.settings };
  const reply = await finalReply(target, method, await headersOf(target, defaults), trust, signal);
  const { status } = reply;
  if (!statuses.some(([lowest, highest]) => status >= lowest && status <= highest)) throw new Error(`HTTP ${status}`);
  const error = body === undefined ? undefined : await searchBody(reply, Buffer.from(body));
  if (error !== undefined) throw new Error(`HTTP ${status}, but ${error}`);
}

/** Follows redirects as the kubelet does: on one host name only, so that no secret header goes elsewhere. */
async function finalReply(
  target: HttpTarget,
  firstMethod: string,
  firstHeaders: Header[],
  trust: Trust,
  signal: AbortSignal,
): Promise<Reply> {
  const { follow, h2c } = target.settings;
  let headers = firstHeaders;
  let method = firstMethod;
  let url = new URL(target.url);
  const needsTls = url.protocol === 'https:' && !trust.insecure && !headers.every(isHost);
  for (let requests = 1; ; requests++) {
    const reply = await sendRequest({ method, url: url.href, headers, h2c, trust, needsTls }, signal);
    const { status, location } = reply;
    if (!follow || !REDIRECTS.includes(status) || !location) return reply;
    const next = resolveLocation(location, url);
    if (next.hostname !== url.hostname) return reply;
    if (!/^https?:$/.test(next.protocol)) throw new Error('a redirect to something other than HTTP');
    if (requests === MOST_REQUESTS) throw new Error(`still redirected after ${MOST_REQUESTS} requests`);
    if (status < 307 && method !== 'HEAD') method = 'GET';
    if (parseUrl(location)) headers = headers.filter((header) => !isHost(header));
    url = next;
  }
}

function resolveLocation(location: string, base: URL): URL {
  const url = parseUrl(Buffer.from(location, 'latin1').toString(), base);
  if (!url) throw new Error('a redirect to a bad URL');
  return url;
}

async function headersOf({ headers = {}, settings }: HttpTarget, { cwd, runAs }: Trust): Promise<Header[]> {
  const fromFiles = (settings.headerFiles ?? []).map(async ([name, path]): Promise<Header> => {
    try {
      const file = pathFrom(cwd, path);
      return [name, headerValueOf(await (runAs ? readHeaderFile(file, runAs) : readSharedHeaderFile(file)))];
    } catch (error) {
      throw new Error(`cannot read the header-file of ${name} (${errorCause(error)})`, { cause: error });
    }
  });
  return [...Object.entries(headers), ...(settings.headers ?? []), ...(await Promise.all(fromFiles))];
}

async function readHeaderFile(path: string, runAs?: Trust['runAs']): Promise<Buffer> {
  return (await import('../io/as-user.js')).readAs(runAs, path, LONGEST_HEADER_FILE);
}

const readSharedHeaderFile = shareInFlight(readHeaderFile);

function headerValueOf(bytes: Buffer): string {
  if (bytes.length > LONGEST_HEADER_FILE) throw new Error('over 64 KiB');
  const value = bytes.toString().trim();
  if (value === '') throw new Error('it is empty');
  return value;
}

/** Resolves with an error, or with undefined as soon as the text is found. So an endless body does no harm. */
async function searchBody({ body }: Reply, text: Buffer): Promise<string | undefined> {
  let tail: Buffer = Buffer.alloc(0);
  let left = SEARCHED_BODY_BYTES;
  for await (const piece of body) {
    const window = Buffer.concat([tail, piece.subarray(0, left)]);
    if (window.includes(text)) return undefined;
    left -= piece.length;
    if (left <= 0) return 'the text is not in the first MiB of the body';
    tail = window.subarray(-text.length);
  }
  return 'the text is not in the body';
}
