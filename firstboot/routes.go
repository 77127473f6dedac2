package firstboot

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/firstboot/internal/ignition"
)

var bootstrapToken = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)

// handler gives one empty answer to every request without a valid token, whatever it asks for.
func (s *server) handler() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /config/{pool}", s.serveConfig)
	routes.HandleFunc("GET "+programRoute+"{architecture}", s.programs.serve)
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if request.URL.Path == "/healthz" && (request.Method == http.MethodGet || request.Method == http.MethodHead) {
			return
		}
		switch valid, err := s.isBootstrapToken(request.Context(), tokenOf(request)); {
		case err != nil:
			// Ignition tries again after a 503, and gives up after a 401.
			slog.Warn("cannot check a token", "error", err)
			w.WriteHeader(http.StatusServiceUnavailable)
		case !valid:
			w.Header().Set("WWW-Authenticate", "Bearer")
			w.WriteHeader(http.StatusUnauthorized)
		default:
			routes.ServeHTTP(w, request)
		}
	})
}

func tokenOf(request *http.Request) string {
	scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// isBootstrapToken asks the API server, so the server needs no right to read any token.
func (s *server) isBootstrapToken(ctx context.Context, token string) (bool, error) {
	if !bootstrapToken.MatchString(token) {
		return false, nil
	}
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
	if err := s.cluster.Create(ctx, review); err != nil {
		return false, err
	}
	return review.Status.Authenticated && slices.Contains(review.Status.User.Groups, "system:bootstrappers"), nil
}

var errNoPool = errors.New("there is no such pool")

func findPool(ctx context.Context, cluster client.Reader, name string) (*mcv1.MachineConfigPool, error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, errNoPool
	}
	pool := &mcv1.MachineConfigPool{}
	err := cluster.Get(ctx, client.ObjectKey{Name: name}, pool)
	if err != nil && client.IgnoreNotFound(err) == nil {
		return nil, errNoPool
	}
	return pool, err
}

func (s *server) serveConfig(w http.ResponseWriter, request *http.Request) {
	token := tokenOf(request)
	tokenID, _, _ := strings.Cut(token, ".") // the public half
	logger := slog.With("pool", request.PathValue("pool"), "client", request.RemoteAddr, "token", tokenID)
	refuse := func(status int, err error) {
		logger.Warn("no config was served", "status", status, "error", err)
		http.Error(w, err.Error(), status)
	}
	pool, err := findPool(request.Context(), s.cluster, request.PathValue("pool"))
	if errors.Is(err, errNoPool) {
		refuse(http.StatusNotFound, err)
		return
	} else if err != nil {
		refuse(http.StatusServiceUnavailable, err)
		return
	}
	spec, err := ignition.Negotiate(strings.Join(request.Header.Values("Accept"), ","))
	if err != nil {
		refuse(http.StatusBadRequest, err)
		return
	}
	recipe, err := s.recipeFor(request.Context(), pool, caller{token: token, address: request.Host, spec: spec})
	if err != nil {
		refuse(http.StatusServiceUnavailable, err)
		return
	}
	refusal := http.StatusServiceUnavailable
	compose := func(ctx context.Context) ([]byte, error) {
		config, err := s.compose(ctx, recipe)
		if err != nil {
			return nil, err
		}
		body, err := ignition.Encode(config, spec)
		if err != nil {
			refusal = http.StatusInternalServerError
		}
		return body, err
	}
	send := func(body []byte) {
		logger.Info("served a config", "image", recipe.join.Order.Image, "spec", spec.String(), "method", request.Method)
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		w.Header().Set("Vary", "Accept")
		_ = writeSteadily(w, body, stallTimeout) // the client has gone
	}
	if err := s.gate.pass(request.Context(), compose, send); err != nil {
		refuse(refusal, err)
	}
}
