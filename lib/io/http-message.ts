import type { Header } from '../config/http-settings.js';

/** A request as HTTP/1 and HTTP/2 both take it. */
export interface Request {
  method: string;
  url: URL;
  /** The value of `Host`, which is not among `headers`. */
  host: string;
  headers: Header[];
}

export interface Reply {
  status: number;
  location: string | undefined;
  /** Nothing of it is waited for unless it is read. */
  body: AsyncIterable<Buffer>;
}
