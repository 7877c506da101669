// These types have a file of their own because http.ts loads http1.ts and http2.ts, and all three need them.
import type { Header } from '../values/targets.js';

/** A request as HTTP/1 and HTTP/2 both take it. */
export interface PreparedRequest {
  method: string;
  url: URL;
  /** The value of `Host`, which is not among `headers`. */
  host: string;
  headers: Header[];
}

export interface Reply {
  status: number;
  location: string | undefined;
  /** The body is waited for only if the caller reads it. */
  body: AsyncIterable<Buffer>;
}
