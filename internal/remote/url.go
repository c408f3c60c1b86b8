package remote

import "strings"

// A URL is SCHEME://HOST/PATH. Nothing in it is unescaped.
type URL struct {
	// Scheme is in lower case.
	Scheme string
	// Host is a server or a bucket, with any user and port.
	Host string
	// Path lacks its first slash.
	Path string
}

// Split cuts a URL into its parts. The Scheme is empty if it is no URL.
func Split(url string) URL {
	scheme, rest, found := strings.Cut(url, "://")
	if !found {
		return URL{}
	}
	host, path, _ := strings.Cut(rest, "/")
	return URL{Scheme: strings.ToLower(scheme), Host: host, Path: path}
}

// String returns the URL with no slash at its end.
func (u URL) String() string { return strings.TrimSuffix(u.Scheme+"://"+u.Host+"/"+u.Path, "/") }

// HasPassword reports whether the URL seems to hold USER:PASSWORD@, even a password with slashes.
func (u URL) HasPassword() bool {
	if at := strings.LastIndexByte(u.Host, '@'); at >= 0 {
		return strings.Contains(u.Host[:at], ":")
	}
	_, port, found := strings.Cut(u.Host[strings.LastIndexByte(u.Host, ']')+1:], ":")
	return found && strings.Trim(port, "0123456789") != "" && strings.Contains(u.Path, "@")
}

// Redacted returns the URL without a password or a signature that it may hold. A store
// refuses the result as it does the URL.
func (u URL) Redacted() URL {
	if u.HasPassword() {
		whole := u.Host + "/" + u.Path
		u.Host, u.Path, _ = strings.Cut("…:…"+whole[strings.LastIndexByte(whole, '@'):], "/")
	}
	if u.HasSignature() {
		u.Host, _, _ = strings.Cut(u.Host, "?")
		u.Path, _, _ = strings.Cut(u.Path, "?")
		u.Path += "?sig=…"
	}
	return u
}

// HasSignature reports whether the URL ends in a shared access signature, as Azure's portal gives them.
func (u URL) HasSignature() bool {
	_, query, _ := strings.Cut(u.Host+"/"+u.Path, "?")
	return strings.Contains("&"+query, "&sig=")
}

// IsFolderMarker reports whether a key is of the kind with which consoles and Hadoop mark a folder.
func IsFolderMarker(key string) bool {
	return strings.HasSuffix(key, "/") || strings.HasSuffix(key, "_$folder$")
}
