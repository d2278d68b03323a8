# shellcheck shell=bash
# Throw-away certificates. NAME is a path without its ending: each function writes NAME.key and NAME.crt.
# A separate authority is needed because rustls refuses a server certificate that is its own authority.

# sign_new_key NAME COMMON_NAME EXTENSIONS SIGNING_FLAG...
sign_new_key() {
  local name=$1 common_name=$2 extensions=$3
  shift 3
  (umask 077 && quietly openssl genrsa -out "$name.key" 2048)
  openssl req -new -key "$name.key" -subj "/CN=$common_name" -out "$name.csr"
  printf '%b\nsubjectKeyIdentifier=hash\n' "$extensions" >"$name.ext"
  quietly openssl x509 -req -in "$name.csr" -extfile "$name.ext" -sha256 -days 365 -set_serial "$RANDOM$RANDOM" \
    -out "$name.crt" "$@"
  rm "$name.csr" "$name.ext"
}

# make_authority NAME PURPOSE
make_authority() {
  sign_new_key "$1" "agentws $2 authority" 'basicConstraints=critical,CA:true\nkeyUsage=critical,keyCertSign' \
    -signkey "$1.key"
}

# make_certificate NAME AUTHORITY SUBJECT_ALT_NAMES
make_certificate() {
  sign_new_key "$1" "${1##*/}" \
    "subjectAltName=$3\nextendedKeyUsage=serverAuth,clientAuth\nauthorityKeyIdentifier=keyid" \
    -CA "$2.crt" -CAkey "$2.key"
}
