package proxy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/time/rate"
)

const (
	clockLeeway     = 30 * time.Second
	keyFetchTimeout = 5 * time.Second
	// An unknown key id fetches the keys again, at most this often.
	keyRefetchPause = 10 * time.Second
)

var (
	publicKeyAlgorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}
	allAlgorithms       = slices.Concat(publicKeyAlgorithms, []string{"HS256", "HS384", "HS512"})
)

type jwtFile struct {
	JWKS       string   `yaml:"jwks"`
	Issuer     string   `yaml:"issuer"`
	Audience   string   `yaml:"audience"`
	Claim      string   `yaml:"claim,nonempty"`
	Algorithms []string `yaml:"algorithms,nonempty"`
	Header     string   `yaml:"header,nonempty"`
}

type jwtConfig struct {
	parser        *jwt.Parser
	issuer, claim string
	keysURL       string
	keys          keyfunc.Keyfunc // from a file; nil with keysURL
}

func (f *jwtFile) load(here place) (*jwtConfig, error) {
	if f.JWKS == "" || f.Issuer == "" || f.Audience == "" {
		return nil, here.fault("client.jwt needs jwks, issuer and audience")
	}
	config := &jwtConfig{issuer: f.Issuer, claim: cmp.Or(f.Claim, "sub")}
	if slices.Contains([]string{"jti", "iat", "exp", "nbf"}, config.claim) {
		return nil, here.at("claim").fault("the claim " + config.claim + " changes with each token, so a retry would be a new client")
	}
	var algorithms []string
	for _, given := range f.Algorithms {
		i := slices.IndexFunc(allAlgorithms, func(known string) bool { return strings.EqualFold(known, given) })
		if i < 0 {
			return nil, here.at("algorithms").fault(fmt.Sprintf("algorithm %.40q is not one of %s", given, strings.Join(allAlgorithms, ", ")))
		}
		algorithms = append(algorithms, allAlgorithms[i])
	}
	if algorithms == nil {
		algorithms = publicKeyAlgorithms
	}
	config.parser = jwt.NewParser(jwt.WithValidMethods(algorithms), jwt.WithIssuer(f.Issuer), jwt.WithAudience(f.Audience),
		jwt.WithExpirationRequired(), jwt.WithLeeway(clockLeeway), jwt.WithJSONNumber())
	return config, config.findKeys(f.JWKS, here.at("jwks"))
}

func (c *jwtConfig) findKeys(source string, here place) error {
	if strings.Contains(source, "://") {
		address, err := url.Parse(source)
		if err != nil || address.Scheme != "https" && (address.Scheme != "http" || !isLoopback(address.Hostname())) {
			return here.fault("jwks must be a file, an https URL, or an http URL on loopback")
		}
		c.keysURL = source
		return nil
	}
	text, err := here.read(source)
	if err != nil {
		return err
	}
	if c.keys, err = keyfunc.NewJWKSetJSON(text); err != nil || !holdsKeys(c.keys) {
		return here.fault(source + ` is not a JWK Set of the form {"keys": [...]} with at least one valid key`)
	}
	return nil
}

func isLoopback(host string) bool {
	addr, _ := netip.ParseAddr(host)
	return addr.IsLoopback() || strings.EqualFold(host, "localhost")
}

func holdsKeys(keys keyfunc.Keyfunc) bool {
	set, err := keys.VerificationKeySet(context.Background())
	return err == nil && len(set.Keys) > 0
}

// fetchKeys keeps the issuer's keys fresh until ctx ends.
func (c *jwtConfig) fetchKeys(ctx context.Context, log *slog.Logger) (keyfunc.Keyfunc, error) {
	keys, err := keyfunc.NewDefaultOverrideCtx(ctx, []string{c.keysURL}, keyfunc.Override{
		Client: &http.Client{
			Transport: &http.Transport{DisableKeepAlives: true},
			// A redirect could lead to plain HTTP.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		HTTPTimeout:               keyFetchTimeout,
		RateLimitWaitMax:          keyFetchTimeout,
		RefreshUnknownKID:         rate.NewLimiter(rate.Every(keyRefetchPause), 1),
		NoErrorReturnFirstHTTPReq: new(false),
		RefreshErrorHandlerFunc: func(string) func(context.Context, error) {
			return func(ctx context.Context, err error) {
				log.WarnContext(ctx, "JWT keys not refreshed", "issuer", c.issuer, "error", err)
			}
		},
	})
	if err == nil && !holdsKeys(keys) {
		err = fmt.Errorf("%s is not a JWK Set with at least one key", c.keysURL)
	}
	return keys, err
}

func jwtClient(ctx context.Context, header string, c *jwtConfig, log *slog.Logger) (_ clientFunc, err error) {
	keys := c.keys
	if keys == nil {
		if keys, err = c.fetchKeys(ctx, log); err != nil {
			return nil, fmt.Errorf("fetch the JWT keys: %w", err)
		}
	}
	keyOf := keys.KeyfuncCtx(ctx)
	namespace := string(byJWT) + strconv.Quote(c.issuer) + ":" + strconv.Quote(c.claim) + ":"
	return func(r *http.Request) (string, error) {
		token, err := credential(r, header)
		if err != nil {
			return "", err
		}
		claims := jwt.MapClaims{}
		if _, err := c.parser.ParseWithClaims(token, claims, keyOf); err != nil {
			return "", unproven(whyRefused(err))
		}
		var name string
		switch value := claims[c.claim].(type) {
		case string:
			name = value
		case json.Number:
			name = value.String()
		}
		if strings.TrimSpace(name) == "" {
			return "", unproven("the token's " + c.claim + " claim is missing or is not a name")
		}
		return namespace + name, nil
	}, nil
}

// whyRefused uses the library's fixed texts, because its full errors can quote the token.
func whyRefused(err error) string {
	for _, known := range []error{
		jwt.ErrTokenMalformed, jwt.ErrTokenExpired, jwt.ErrTokenNotValidYet, jwt.ErrTokenInvalidIssuer,
		jwt.ErrTokenInvalidAudience, jwt.ErrTokenRequiredClaimMissing,
	} {
		if errors.Is(err, known) {
			return known.Error()
		}
	}
	return "token is not signed with an accepted key and algorithm"
}
